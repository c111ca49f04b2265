#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/stored_matrix.h"
#include "device/fused_ops.h"
#include "device/kernel_choices.h"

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

    /// Of what `allocate_activations` returns.
    virtual Encoding activation_format() const { return Encoding::f32; }

    /// What a BF16 tensor is best written in, if only products with this matrix read it.
    virtual Encoding input_format(const Matrix* /*matrix*/) const { return activation_format(); }

    virtual const Matrix* load(const StoredMatrix& stored) = 0;

    /// Scales cannot follow a transposition, so the result is unquantized.
    virtual const Matrix* load_transposed(const StoredMatrix& stored) = 0;

    /// Sets aside the ops' workspace. Call it after the last `load` and before the first op.
    virtual void reserve(const OpLimits& limits) = 0;

    virtual DeviceMemory* allocate_bytes(std::size_t bytes) = 0;
    virtual std::size_t allocated_bytes() const = 0;

    /// What the device has left. Memory that is allocated but not yet written may count as free.
    virtual std::size_t free_bytes() const = 0;

    void run(const AnyOp& call) { execute(call); }
    void run(const FusedOp& call) { execute_fused(call); }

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

    /// Whether it pays to pad steps, so that `replay` meets few keys.
    virtual bool has_graphs() const { return false; }

    /// Runs the ops of `enqueue`, which must be the same whenever the key is. A device that has
    /// kept them as a graph does not call it. An empty key is for ops that will not come again.
    /// `enqueue` may not upload or download. Ranks that share a step give the same keys.
    virtual void replay(std::string_view /*key*/, FunctionRef<void()> enqueue) { enqueue(); }

    /// Nothing for a device that runs each op as it is enqueued.
    virtual std::optional<LaunchCounts> launch_counts() const { return std::nullopt; }

    template <class Value>
    Tensor<Value> allocate(int rows, int width = 1) {
        DeviceMemory* memory = allocate_bytes(sizeof(Value) * rows * width);
        return {.memory = memory, .rows = rows, .width = width, .row_stride = width};
    }

    /// For values that one op hands to another, in the format that suits this device.
    Floats allocate_activations(int rows, int width);

    /// Copies whole rows to the start of a contiguous tensor, and returns the rows it filled.
    template <class Value>
    Tensor<Value> upload(std::type_identity_t<std::span<const Value>> values,
                         const Tensor<Value>& to) {
        const Tensor<Value> filled = to.first_rows(static_cast<int>(values.size() / to.row_stride));
        if constexpr (std::is_same_v<Value, float>) {
            if (to.format != Encoding::f32) {
                upload_as_bf16(values, to);
                return filled;
            }
        }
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
        if constexpr (std::is_same_v<Value, float>) {
            if (from.format != Encoding::f32) {
                return download_from_bf16(from);
            }
        }
        std::vector<Value> values(from.rows * from.row_stride);
        download_bytes(from.memory, from.offset * sizeof(Value),
                       std::as_writable_bytes(std::span(values)));
        return values;
    }

    /// As `download`, but `to` is filled only once this step, or a later download, is waited for.
    template <class Value>
    void download_later(const Tensor<Value>& from, Value* to) {
        ensure(from.format == Encoding::f32, "what arrives later needs no converting");
        download_bytes_later(from.memory, from.offset * sizeof(Value),
                             std::as_writable_bytes(std::span(to, from.rows * from.row_stride)));
    }

protected:
    virtual void execute(const AnyOp& call) = 0;

    /// Runs its plain parts, unless a back end has something better.
    virtual void execute_fused(const FusedOp& call);

    virtual void upload_bytes(std::span<const std::byte> from, DeviceMemory* to,
                              std::size_t offset) = 0;
    virtual void download_bytes(DeviceMemory* from, std::size_t offset,
                                std::span<std::byte> to) = 0;
    virtual void download_bytes_later(DeviceMemory* from, std::size_t offset,
                                      std::span<std::byte> to) {
        download_bytes(from, offset, to);
    }

private:
    void upload_as_bf16(std::span<const float> values, const Floats& to);
    std::vector<float> download_from_bf16(const Floats& from);

    KernelChoices choices_;
};

}  // namespace halfbyte
