#pragma once

// Attention takes its keys in splits of a fixed size, each with a softmax of its own, and merges
// the splits in order. One block may do it all, or many may leave their splits to `merge_splits`:
// the arithmetic is the same.

#include "base/rounding.h"
#include "device/gpu/arguments/attention.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// What the old sums and the new are multiplied by, when they are added.
struct Blend {
    float kept;
    float added;

    HALFBYTE_DEVICE float of(float old, float fresh) const { return old * kept + fresh * added; }
};

/// The keys so far weigh `weight` * exp(`largest`).
struct Softmax {
    HALFBYTE_DEVICE Blend merge(const Softmax& other) {
        const float both = greater(largest, other.largest);
        const Blend blend = {exponential(largest - both), exponential(other.largest - both)};
        *this = {both, blend.of(weight, other.weight)};
        return blend;
    }

    /// A row that sees no key gets zeros.
    HALFBYTE_DEVICE float normalizer() const { return weight == 0 ? 0 : 1 / weight; }

    float largest = -kInfinity;
    float weight = 0;
};

HALFBYTE_DEVICE int attended_keys(const AttendKeys& args, const Context& context) {
    return is_given(args.selected) ? lesser(args.selected.width, context.keys) : context.keys;
}

HALFBYTE_DEVICE float* split_at(const AttendKeys& args, int row, int head, int split) {
    return args.splits +
           ((std::int64_t{row} * args.queries.heads + head) * args.most_splits + split) *
               (args.value_width + kSplitTail);
}

/// The grid is (rows, heads).
HALFBYTE_DEVICE void merge_splits(const AttendKeys& args, Nothing& /*shared*/) {
    static_assert(kMostValueWidth <= 4 * kThreads);
    constexpr int kAtOnce = 8;
    const int column = 4 * thread();
    if (column >= args.value_width) {
        return;
    }
    const int splits = divide_up(attended_keys(args, Context(args.batch, block().x)), kSplitKeys);

    Softmax whole;
    std::array<float, 4> totals = {};
    for (int first = 0; first < splits; first += kAtOnce) {
        std::array<Float4, kAtOnce> sums = {};
        std::array<Float4, kAtOnce> tails = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            const float* split =
                split_at(args, block().x, block().y, lesser(first + i, splits - 1));
            sums[i] = load<Float4>(split + column);
            tails[i] = load<Float4>(split + args.value_width);
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            if (first + i < splits) {
                const Blend blend = whole.merge({tails[i][0], tails[i][1]});
#pragma unroll
                for (int j = 0; j < 4; ++j) {
                    totals[j] = blend.of(totals[j], sums[i][j]);
                }
            }
        }
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) {
        write_value(args.output, block().x, block().y, column + j, totals[j] * whole.normalizer());
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
