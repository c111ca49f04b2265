#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/function_ref.h"
#include "device/gpu/driver.h"
#include "device/gpu/graph_cache.h"
#include "device/gpu/workspace.h"

namespace halfbyte::gpu {

using KernelSet = std::bitset<kKernels.size()>;

/// Such as "encode or split_bf16".
std::string any_of_kernels(const KernelSet& kernels);

/// A driver with its memory and a queue of launches.
///
/// Launches wait in the queue until something else must reach the stream, or they become a graph.
class Device {
public:
    explicit Device(std::unique_ptr<Driver> driver) : driver_(std::move(driver)) {}

    const DeviceInfo& info() const { return driver_->info(); }
    Driver& driver() const { return *driver_; }

    std::byte* allocate(std::size_t bytes);
    std::size_t allocated_bytes() const { return allocated_bytes_; }

    void reserve_workspace(std::size_t bytes);
    Workspace workspace() const { return Workspace(workspace_); }

    /// `kCounters` zeros, which a kernel that counts in them leaves so.
    static constexpr int kCounters = 1 << 17;
    int* counters() const { return counters_; }

    /// For a kernel that these ranks run together.
    Mailboxes mailboxes(const op::Peers& peers) const;
    void keep_mailboxes(const Mailboxes& all) { mailboxes_ = all; }

    int context_length = 0;  // the most keys that any row sees

    void upload(std::span<const std::byte> from, std::byte* to);
    void download(const std::byte* from, std::span<std::byte> to);  // as the driver's

    /// New memory that holds these bytes. Nothing in the queue can use it, so that goes on waiting.
    const std::byte* constant(std::span<const std::byte> bytes);

    /// An empty grid is passed over. `threads` is for a kernel that can do with fewer than its own.
    template <class Arguments>
    void launch(Kernel kernel, Grid grid, const Arguments& arguments, int threads = 0) {
        enqueue(kernel, grid, threads, std::as_bytes(std::span(&arguments, 1)));
    }

    void flush();

    /// For a library that puts work on the stream by itself. Flushes, and makes the call, which a
    /// replay makes again between two graphs.
    void call_in_turn(const std::function<void()>& call);

    /// As `Backend::replay`. The queue is empty afterwards, unless the key is.
    void replay(std::string_view key, FunctionRef<void()> enqueue);

    /// For when the same ops would make other launches.
    void forget_graphs() { graphs_.clear(); }

    /// The launches of `enqueue` as a graph, which has not run yet.
    std::unique_ptr<Graph> capture(FunctionRef<void()> enqueue);

    /// Drops every launch of `step`. Its ops still check their sizes and set aside what they keep.
    void rehearse(FunctionRef<void()> step);

    struct Counts {
        std::int64_t enqueued = 0;  // with those that were replayed
        std::int64_t launched_singly = 0;
        std::int64_t graph_launches = 0;
        std::int64_t recordings = 0;  // made by `replay`
        std::int64_t uploads = 0;
        std::size_t uploaded_bytes = 0;
        KernelSet kernels;
    };
    Counts& counts() { return counts_; }
    const Counts& counts() const { return counts_; }

private:
    void enqueue(Kernel kernel, Grid grid, int threads, std::span<const std::byte> arguments);
    std::unique_ptr<Graph> capture_queue();
    void play(const Recording::Piece& piece);

    std::unique_ptr<Driver> driver_;
    std::span<std::byte> slab_;
    std::span<std::byte> workspace_;
    int* counters_ = nullptr;
    Mailboxes mailboxes_;
    std::size_t allocated_bytes_ = 0;

    bool rehearsing_ = false;
    int queued_launches_ = 0;
    std::string queue_;  // each launch's kernel and grid, and then its arguments
    GraphCache graphs_;
    std::optional<Recording> recording_;  // while `replay` makes one
    Counts counts_;
};

template <class Value>
Value* address_of(const Tensor<Value>& tensor) {
    ensure(tensor.format == Encoding::f32, "a tensor's values are of its own type");
    return tensor ? reinterpret_cast<Value*>(tensor.memory) + tensor.offset : nullptr;
}

}  // namespace halfbyte::gpu
