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
    /// A GPU chooses apart for a feed-forward's last product, and for a router that also selects.
    enum class Op { linear, feed_forward, down, router };

    Op op = Op::linear;
    WeightFormat format = WeightFormat::f32;

    // Of a matrix, or of several that a GPU multiplies side by side. In a feed-forward, of a routed
    // expert's gate or down matrix, or without experts the shared one's.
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
OpShape down_shape_of(const op::FeedForward& args);
OpShape router_shape_of(const op::Linear& router);

inline constexpr std::array kRowBuckets = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096};

/// More rows than this change nothing about a CPU's best kernel.
inline constexpr int kMostTunedCpuRows = 512;

/// The index of the smallest bucket that holds this many rows, or else of the last.
int bucket_of(int rows);

/// Which of a back end's variants runs each shape. Variant 0 is its default.
class KernelChoices {
public:
    /// Any more rows share the bucket of this many.
    int most_rows = kMostTunedCpuRows;

    void set(const OpShape& shape, int bucket, int variant);

    /// Forgets every shape.
    void clear();

    /// Rises with each `set` and `clear`.
    int version() const { return version_; }

    int find(const OpShape& shape, int rows);

    /// `find` calls it every time.
    std::function<void(const OpShape&, int rows)> on_find;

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
