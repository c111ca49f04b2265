#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <string>

#include "device/ops.h"

namespace halfbyte {

/// What the best kernel for an op depends on, besides its rows.
struct OpShape {
    enum class Op { linear, feed_forward };

    Op op = Op::linear;
    WeightFormat format = WeightFormat::f32;

    // Of a matrix; in a feed-forward, of a routed expert's gate, or without experts the shared
    // one's.
    int outputs = 0;
    int inputs = 0;

    int matrices = 1;  // heads, or routed experts
    int top_k = 0;     // of the experts, for a row

    auto operator<=>(const OpShape&) const = default;

    /// Such as "MoE MXFP4 2048x6144, 8 of 256".
    std::string name() const;
};

OpShape shape_of(const op::Linear& args);
OpShape shape_of(const op::HeadLinear& args);
OpShape shape_of(const op::FeedForward& args);

inline constexpr std::array kRowBuckets = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512};

/// The index of the smallest bucket that holds this many rows, or else of the last.
int bucket_of(int rows);

/// Which of a back end's variants runs each shape. Variant 0 is its default.
class KernelChoices {
public:
    void set(const OpShape& shape, int bucket, int variant);

    /// Forgets every shape.
    void clear();

    /// Rises with each `set` and `clear`.
    int version() const { return version_; }

    int find(const OpShape& shape, int rows);

    /// `find` calls it once for each shape that it meets and that was never `set`.
    std::function<void(const OpShape&)> on_untuned;

    /// How many shapes that was. Safe from any thread.
    int untuned_shapes() const { return untuned_shapes_; }

private:
    std::map<OpShape, std::array<int, kRowBuckets.size()>> variants_;
    std::atomic<int> untuned_shapes_ = 0;
    int version_ = 0;
};

}  // namespace halfbyte
