#pragma once

// Attention takes its keys in splits of a fixed size, each with a softmax of its own, and merges
// the splits in order. One block may do it all, or many may leave their splits to the last of
// them: the arithmetic is the same.

#include <numbers>

#include "device/gpu/kernels/portion.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::attention {

/// What the old sums and the new are multiplied by, when they are added.
struct Blend {
    float kept;
    float added;

    template <class Value>
    HALFBYTE_DEVICE Value of(Value old, Value fresh) const {
        return old * kept + fresh * added;
    }
};

/// The keys so far weigh `weight` * 2^`largest`.
struct Softmax {
    HALFBYTE_DEVICE Blend merge(const Softmax& other) {
        const float both = greater(largest, other.largest);
        const Blend blend = {isa::exp2(largest - both), isa::exp2(other.largest - both)};
        *this = {both, blend.of(weight, other.weight)};
        return blend;
    }

    /// A row that sees no key gets zeros.
    HALFBYTE_DEVICE float normalizer(float sink) const {
        return weight == 0 ? 0 : 1 / (weight + isa::exp2(sink - largest));
    }

    float largest = -kInfinity;
    float weight = 0;
};

/// As a power of two. It joins a softmax only at the end, whichever blocks took the splits.
HALFBYTE_DEVICE float sink_of(const AttendKeys& args, int head) {
    return args.sinks == nullptr ? -kInfinity
                                 : load<float>(args.sinks + head) * std::numbers::log2e_v<float>;
}

using FloatPair [[gnu::vector_size(8)]] = float;

HALFBYTE_DEVICE float* split_at(const AttendKeys& args, int row, int head, int split) {
    return args.splits +
           ((std::int64_t{row} * args.queries.heads + head) * args.most_splits + split) *
               (args.values.width + kSplitTail);
}

HALFBYTE_DEVICE void write_softmax(const AttendKeys& args, float* split, const Softmax& softmax) {
    store(split + args.values.width, FloatPair{softmax.largest, softmax.weight});
}

/// Of `4 * kQuads` columns of one head.
template <int kQuads>
HALFBYTE_DEVICE void merge_columns(const AttendKeys& args, const Portion& portion, int head,
                                   int column) {
    constexpr int kAtOnce = 8;  // splits, whose loads are in flight together
    Softmax whole;
    std::array<Float4, kQuads> totals = {};
#pragma unroll 1
    for (int first = 0; first < portion.splits; first += kAtOnce) {
        std::array<std::array<Float4, kQuads>, kAtOnce> sums = {};
        std::array<FloatPair, kAtOnce> tails = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            const float* split =
                split_at(args, portion.row, head, lesser(first + i, portion.splits - 1));
            tails[i] = load<FloatPair>(split + args.values.width);
#pragma unroll
            for (int quad = 0; quad < kQuads; ++quad) {
                sums[i][quad] = load<Float4>(split + column + 4 * quad);
            }
        }

        // Past the last split, that one comes again with no weight, which changes nothing.
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            const float largest = first + i < portion.splits ? tails[i][0] : -kInfinity;
            const Blend blend = whole.merge({largest, tails[i][1]});
#pragma unroll
            for (int quad = 0; quad < kQuads; ++quad) {
                totals[quad] = blend.of(totals[quad], sums[i][quad]);
            }
        }
    }

    const float normalizer = whole.normalizer(sink_of(args, head));
#pragma unroll
    for (int quad = 0; quad < kQuads; quad += 2) {
        store(at(args.output, portion.row, head, column + 4 * quad),
              narrow(join(totals[quad] * normalizer, totals[quad + 1] * normalizer)));
    }
}

/// A thread takes `kColumns` at a time.
template <int kColumns, int kBlockThreads>
HALFBYTE_DEVICE void merge_splits(const AttendKeys& args, const Portion& portion) {
    const int width = args.values.width;
#pragma unroll 1
    for (int i = thread() * kColumns; i < portion.heads * width; i += kBlockThreads * kColumns) {
        merge_columns<kColumns / 4>(args, portion, portion.first_head + i / width, i % width);
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::attention
