#pragma once

// What lies between the projections and attention: norms, RoPE and writes to the cache.

#include <limits>

#include "device/gpu/arguments/light.h"
#include "device/gpu/kernels/rope.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// The grid is (rows).
HALFBYTE_DEVICE void rope_angles(const op::RopeAngles& args, Nothing& /*shared*/) {
    const int pairs = args.frequencies.width;
    const auto position = static_cast<float>(*at(args.positions, block().x));
    float* output = at(args.output, block().x);
    for (int j = thread(); j < pairs; j += kThreads) {
        // The product is rounded to float32, as it was in training.
        const Turn turn = turn_by(position * at(args.frequencies, 0)[j]);
        output[j] = turn.cosine * args.magnitude;
        output[pairs + j] = turn.sine * args.magnitude;
    }
}

/// The whole wave must call it, with each 128 values in neighbouring lanes.
HALFBYTE_DEVICE void cache_piece(const CacheView& cache, std::byte* vector, int column,
                                 Piece values, bool writes) {
    if (!cache.fp8) {
        if (writes) {
            store(vector + 2 * column, narrow(values));
        }
        return;
    }

    constexpr float kLeast = std::numeric_limits<float>::min() * kE4m3Max;
    const Word bits = largest_magnitude<kCacheScaleWidth / kPiece>(values);
    const float scale =
        bits < kInfinityBits ? greater(std::bit_cast<float>(bits), kLeast) / kE4m3Max : kNan;
#pragma unroll
    for (float& value : values) {
        value /= scale;
    }
    if (writes) {
        store_fp8(vector + column, values);
        if (column % kCacheScaleWidth == 0) {
            store(vector + cache.width + sizeof scale * (column / kCacheScaleWidth), scale);
        }
    }
}

/// One head of one row, which a wave takes through its steps.
class Head {
public:
    HALFBYTE_DEVICE Head(const HeadSteps& steps, int row, int head)
        : steps_(steps), row_(row), head_(head) {
        if (steps.bias != nullptr) {
            mean_ = mean_of([](float value) { return value; });
        }
        if (steps.weight != nullptr) {
            const auto square = [&](float value) { return (value - mean_) * (value - mean_); };
            scale_ = inverse_root(mean_of(square) + steps.epsilon);
        }
    }

    /// `vector` is its place in the cache, if it has one.
    HALFBYTE_DEVICE void finish(std::byte* vector) const {
        for (int first = lane() * kPiece; first - lane() * kPiece < steps_.width;
             first += kStride) {
            // Lanes past the end repeat the last piece, which changes no scale.
            const int column = lesser(first, steps_.width - kPiece);
            const Piece values = turned(column);
            isa::sync_wave();  // a lane may have read what another now writes over
            if (vector != nullptr) {
                cache_piece(steps_.cache, vector, column, values, column == first);
            } else {
                write_piece(steps_.output, row_, head_, column, values, column == first);
            }
        }
    }

private:
    static constexpr int kStride = kLanes * kPiece;
    static_assert(kMostTurnedWidth <= kStride);

    template <class Term>
    HALFBYTE_DEVICE float mean_of(const Term& term) const {
        constexpr int kAtOnce = 4;
        float sum = 0;
        for (int first = lane() * kPiece; first < steps_.width; first += kAtOnce * kStride) {
            std::array<Piece, kAtOnce> pieces = {};
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i) {
                pieces[i] = read_piece(steps_.values, row_, head_,
                                       lesser(first + i * kStride, steps_.width - kPiece));
            }
#pragma unroll
            for (int i = 0; i < kAtOnce * kPiece; ++i) {
                const bool is_inside = first + i / kPiece * kStride < steps_.width;
                sum += is_inside ? term(pieces[i / kPiece][i % kPiece]) : 0;
            }
        }
        return reduce_lanes<kLanes>(sum, kAdd) / steps_.width;
    }

    HALFBYTE_DEVICE Piece normed(int column) const {
        Piece values = read_piece(steps_.values, row_, head_, column);
        if (steps_.weight != nullptr) {
            const Piece weights = load_piece(steps_.weight + column);
#pragma unroll
            for (int i = 0; i < kPiece; ++i) {
                values[i] = (values[i] - mean_) * scale_ * weights[i];
            }
        }
        if (steps_.bias != nullptr) {
            add_to(values, load_piece(steps_.bias + column));
        }
        return values;
    }

    HALFBYTE_DEVICE Piece turned(int column) const {
        const int place = column - steps_.first_turned;
        const auto read = [&](int other) { return normed(steps_.first_turned + other); };
        return place >= 0 && place < steps_.turning.width
                   ? turned_piece(steps_.turning, row_, place, read, steps_.turns_back)
                   : normed(column);
    }

    const HeadSteps& steps_;
    int row_;
    int head_;
    float mean_ = 0;
    float scale_ = 1;
};

/// A wave takes a head of a row.
HALFBYTE_DEVICE void finish_heads(const FinishHeads& args, Nothing& /*shared*/) {
    const int index = block().x * kWaves + wave();
    const int row = index / args.heads;
    const int head = index % args.heads;
    int part = 0;
#pragma unroll
    for (int later = 1; later < op::kMostParts; ++later) {
        part = later < args.count && head >= args.parts[later].first_head ? later : part;
    }
    const HeadSteps steps = args.parts[part];
    if (row >= steps.rows) {
        return;
    }

    std::byte* vector = nullptr;
    if (steps.cache.data != nullptr) {
        if (is_given(args.batch.read_only) && *at(args.batch.read_only, row) != 0) {
            return;
        }
        const Context context(args.batch, row);
        vector = at(steps.cache, context.slot(context.position), head - steps.first_head);
    }
    Head(steps, row, head - steps.first_head).finish(vector);
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
