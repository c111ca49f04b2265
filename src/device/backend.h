#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/stored_matrix.h"
#include "device/kernel_choices.h"
#include "device/ops.h"

namespace halfbyte {

/// What the input of each MXFP4 linear layer is rounded to. `wide` leaves it to the device, `fp8`
/// is MXFP8, and `fp4` is MXFP4 by Quark's rule. The reference rounds only for those two.
enum class ActivationFormat { wide, bf16, fp8, fp4 };

/// The most that any op will be asked for.
struct OpLimits {
    int context_length = 0;
    int attended_keys = 0;  // by one row
    int shared_heads = 0;   // query heads that share a cached head, in attention or the indexer
    int head_width = 0;     // of a whole key or a value
};

/// What a device that queues its work has been given since it was opened.
struct LaunchCounts {
    std::int64_t kernels = 0;
    std::int64_t graphs = 0;
};

/// A device: its memory, which lives as long as it does, and its ops. An op only enqueues work,
/// and only `download` and `wait_for_step` wait for it. One thread at a time may call a back end.
class Backend {
public:
    virtual ~Backend() = default;

    /// The device and its kernels, for the start-up log.
    virtual std::string describe() const = 0;

    /// What a tuning table depends on: the chip, the kernels, the threads.
    virtual std::string tuning_key() const { return describe(); }

    /// Names the ways to run a shape at one of `kRowBuckets`, the default first. All should give
    /// the same bits.
    virtual std::vector<std::string> variants(const OpShape& /*shape*/, int /*rows*/) const {
        return {"default"};
    }

    KernelChoices& choices() { return choices_; }

    /// How this device stores a cache that the user asked to have in `requested`.
    virtual CacheFormat cache_format(CacheFormat requested) const {
        return requested == CacheFormat::f32 ? CacheFormat::bf16 : requested;
    }

    virtual const Matrix* load(const StoredMatrix& stored) = 0;

    /// Scales cannot follow a transposition, so the result is unquantized.
    virtual const Matrix* load_transposed(const StoredMatrix& stored) = 0;

    /// Sets aside the ops' workspace. Call it after the last `load` and before the first op.
    virtual void reserve(const OpLimits& limits) = 0;

    virtual DeviceMemory* allocate_bytes(std::size_t bytes) = 0;
    virtual std::size_t allocated_bytes() const = 0;

    /// What the device has left. Memory that is allocated but not yet written may count as free.
    virtual std::size_t free_bytes() const = 0;

    virtual void run(const op::StageTokens& args) = 0;
    virtual void run(const op::RecallTokens& args) = 0;
    virtual void run(const op::Embed& args) = 0;
    virtual void run(const op::Sum& args) = 0;
    virtual void run(const op::RmsNorm& args) = 0;
    virtual void run(const op::LayerNorm& args) = 0;
    virtual void run(const op::Linear& args) = 0;
    virtual void run(const op::HeadLinear& args) = 0;
    virtual void run(const op::RopeAngles& args) = 0;
    virtual void run(const op::Rotate& args) = 0;
    virtual void run(const op::Store& args) = 0;
    virtual void run(const op::SelectKeys& args) = 0;
    virtual void run(const op::Attend& args) = 0;
    virtual void run(const op::Route& args) = 0;
    virtual void run(const op::FeedForward& args) = 0;
    virtual void run(const op::GatherRows& args) = 0;
    virtual void run(const op::Sample& args) = 0;
    virtual void run(const op::KeepSamples& args) = 0;
    virtual void run(const op::Accept& args) = 0;
    virtual void run(const op::ReadClock& args) = 0;

    // These three mean nothing to a device that runs each op as it is enqueued.

    /// Sets the device to work on the ops so far. Ranks that share a step do so at the same places.
    virtual void flush() {}

    /// Flushes, and marks the end of a step.
    virtual void end_step() {}

    /// Waits for the oldest step that has not been waited for, while later ones run on.
    virtual void wait_for_step() {}

    /// Runs nothing yet. Each call of the result runs the ops of `enqueue`, as one graph if the
    /// device has graphs. `enqueue` may not upload or download.
    virtual std::function<void()> record(std::function<void()> enqueue) { return enqueue; }

    /// Nothing for a device that runs each op as it is enqueued.
    virtual std::optional<LaunchCounts> launch_counts() const { return std::nullopt; }

    template <class Value>
    Tensor<Value> allocate(int rows, int width = 1) {
        DeviceMemory* memory = allocate_bytes(sizeof(Value) * rows * width);
        return {.memory = memory, .rows = rows, .width = width, .row_stride = width};
    }

    /// Copies whole rows to the start of a contiguous tensor, and returns the rows it filled.
    template <class Value>
    Tensor<Value> upload(std::type_identity_t<std::span<const Value>> values,
                         const Tensor<Value>& to) {
        const Tensor<Value> filled = to.first_rows(static_cast<int>(values.size() / to.row_stride));
        upload_bytes(std::as_bytes(values), to.memory, to.offset * sizeof(Value));
        return filled;
    }

    /// A new tensor that holds `values` in rows of `width`.
    template <class Value>
    Tensor<Value> constant(const std::vector<Value>& values, int width) {
        return upload(values, allocate<Value>(static_cast<int>(values.size() / width), width));
    }

    /// Waits for the ops so far, then copies out the whole rows of a contiguous tensor.
    template <class Value>
    std::vector<Value> download(const Tensor<Value>& from) {
        std::vector<Value> values(from.rows * from.row_stride);
        download_bytes(from.memory, from.offset * sizeof(Value),
                       std::as_writable_bytes(std::span(values)));
        return values;
    }

    /// As `download`, but `to` is filled only once this step, or a later download, is waited for.
    template <class Value>
    void download_later(const Tensor<Value>& from, Value* to) {
        download_bytes_later(from.memory, from.offset * sizeof(Value),
                             std::as_writable_bytes(std::span(to, from.rows * from.row_stride)));
    }

protected:
    virtual void upload_bytes(std::span<const std::byte> from, DeviceMemory* to,
                              std::size_t offset) = 0;
    virtual void download_bytes(DeviceMemory* from, std::size_t offset,
                                std::span<std::byte> to) = 0;
    virtual void download_bytes_later(DeviceMemory* from, std::size_t offset,
                                      std::span<std::byte> to) {
        download_bytes(from, offset, to);
    }

private:
    KernelChoices choices_;
};

}  // namespace halfbyte
