#pragma once

// The softmax of attention on AMD's chips, and the values that it weighs. Keys are the rows of the
// scores, and columns those of the sums, so a lane has to do with one head alone.

#include "device/gpu/kernels/amd/token_chunks.h"
#include "device/gpu/kernels/splits.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::attention {

/// Of the values that one wave takes. They lie under one of FP8's scales.
inline constexpr int kWaveColumns = kCacheScaleWidth;

/// With `kSkipsPadding`, narrow values leave out work in runs of so many columns.
inline constexpr int kRunColumns = kWaveColumns / 2;

/// Takes `kTiles` tiles of keys at a time.
template <TokenLayout kLayout, int kTiles>
class ValueSums {
    static constexpr bool kFp8 = is_fp8(kLayout);
    static constexpr int kValueBytes = kFp8 ? 1 : 2;
    static constexpr int kSteps = kTiles / kStepTiles;
    static constexpr int kColumnTiles = kWaveColumns / kTile;

public:
    using ByKeyTile = std::array<Sums, kTiles>;

    struct Values {
        using Stored = Registers<kStepTiles * kValueBytes>;

        std::array<std::array<Stored, kColumnTiles>, kSteps> columns;
        ByKeyTile scales;
    };

    HALFBYTE_DEVICE ValueSums(const AttendKeys& args, const Portion& portion, int first_column,
                              int columns)
        : args_(args),
          portion_(portion),
          first_column_(first_column),
          own_columns_(lesser(columns, args.values.width - first_column)) {}

    /// Among the wave's.
    HALFBYTE_DEVICE bool has_value(int column) const {
        return is_full(kLayout) || column < isa::afresh(own_columns_);
    }

    /// From the wave's `chunks` of the first tile. Each next tile's lie `tile_bytes` further.
    HALFBYTE_DEVICE Values read_values(const Chunk* chunks, int tile_bytes,
                                       const float* scales) const {
        Values values = {};
#pragma unroll
        for (int i = 0; i < kColumnTiles; ++i) {
            const int column = i * kTile;
            if (column % kRunColumns == 0 && !works_on(column)) {
                break;
            }
            const int byte = column * kValueBytes;
#pragma unroll
            for (int step = 0; step < kSteps; ++step) {
                const auto* chunk = reinterpret_cast<const std::byte*>(chunks + byte / kChunkBytes);
                values.columns[step][i] = read_column<kFp8>(chunk + step * kStepTiles * tile_bytes,
                                                            tile_bytes, byte % kChunkBytes);
            }
        }
        if constexpr (kFp8) {
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile) {
                values.scales[tile] = isa::read_shared<Sums>(scales + tile * kTile + sum_row(0));
            }
        }
        return values;
    }

    HALFBYTE_DEVICE void start_split() {
        split_ = {};
        weights_ = Sums{};
        sums_ = {};
    }

    HALFBYTE_DEVICE void add(const Values& values, const ByKeyTile& scores) {
        add_values(values, find_weights(scores));
    }

    HALFBYTE_DEVICE void end_split() { split_.weight = total_columns(weights_)[0]; }

    HALFBYTE_DEVICE void merge_split() {
        const Blend blend = whole_.merge(split_);
#pragma unroll
        for (int i = 0; i < kColumnTiles; ++i) {
            totals_[i] = blend.of(totals_[i], sums_[i]);
        }
    }

    HALFBYTE_DEVICE void write_split(int split) const {
        float* to = split_at(args_, portion_.row, own_head(), split);
        for_each_result([&](int i, int column) { store(to + column, sums_[i]); });
        if (thread() < portion_.heads) {
            write_softmax(args_, to, split_);
        }
    }

    HALFBYTE_DEVICE void write_output() const {
        const float normalizer = whole_.normalizer(sink_of(args_, own_head()));
        for_each_result([&](int i, int column) {
            const Sums values = totals_[i] * normalizer;
            store(at(args_.output, portion_.row, own_head(), column),
                  std::uint64_t{isa::pack_bf16(values[2], values[3])} << 32 |
                      isa::pack_bf16(values[0], values[1]));
        });
    }

private:
    static HALFBYTE_DEVICE Sums all_of(float value) { return Sums{value, value, value, value}; }

    HALFBYTE_DEVICE int own_head() const { return portion_.head(lane() % kTile); }

    HALFBYTE_DEVICE bool works_on(int column) const { return !kSkipsPadding || has_value(column); }

    /// Calls `visit(index, column)` for each four of the lane's sums that there is room for.
    template <class Visit>
    HALFBYTE_DEVICE void for_each_result(const Visit& visit) const {
#pragma unroll
        for (int i = 0; i < kColumnTiles; ++i) {
            if (has_value(i * kTile) && lane() % kTile < portion_.heads) {
                visit(i, first_column_ + i * kTile + sum_row(0));
            }
        }
    }

    HALFBYTE_DEVICE ByKeyTile find_weights(const ByKeyTile& scores) {
        float largest = -kInfinity;
#pragma unroll
        for (int i = 0; i < kTiles * kSums; ++i) {
            largest = isa::maximum(largest, scores[i / kSums][i % kSums]);
        }
        largest = isa::maximum(isa::maximum_of_column(largest * args_.scale), split_.largest);

        const float rescale = isa::exp2(split_.largest - largest);
        split_.largest = largest;
#pragma unroll
        for (Sums& sums : sums_) {
            sums *= rescale;
        }

        ByKeyTile weights = {};
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            const Sums powers =
                isa::multiply_add(scores[tile], all_of(args_.scale), all_of(-largest));
            weights[tile] = Sums{isa::exp2(powers[0]), isa::exp2(powers[1]), isa::exp2(powers[2]),
                                 isa::exp2(powers[3])};
            weights_ = isa::multiply_add(weights_, all_of(tile == 0 ? rescale : 1), weights[tile]);
        }
        return weights;
    }

    HALFBYTE_DEVICE void add_values(const Values& values, const ByKeyTile& weights) {
        std::array<Registers<2 * kStepTiles>, kSteps> packed = {};
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            const Sums scaled = kFp8 ? weights[tile] * values.scales[tile] : weights[tile];
            auto& pairs = packed[tile / kStepTiles];
            pairs[tile % kStepTiles * 2] = isa::pack_bf16(scaled[0], scaled[1]);
            pairs[tile % kStepTiles * 2 + 1] = isa::pack_bf16(scaled[2], scaled[3]);
        }
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
            for_each_in_bf16<kFp8, kRunColumns / kTile>(
                values.columns[step], [&](int i) { return works_on(i * kTile); },
                [&](int i, const auto& column) {
                    sums_[i] = multiply_step(column, packed[step], sums_[i]);
                });
        }
    }

    const AttendKeys& args_;
    const Portion& portion_;
    int first_column_;
    int own_columns_;

    Softmax split_;
    Softmax whole_;
    Sums weights_ = {};  // the lane's part of the split's
    std::array<Sums, kColumnTiles> sums_ = {};
    std::array<Sums, kColumnTiles> totals_ = {};
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::attention
