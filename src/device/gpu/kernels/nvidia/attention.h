#pragma once

// Attention of 8 or 32 heads on NVIDIA's chips.
//
// In each stage a wave scores its share, and takes its columns of all the keys' values into
// registers. The first barrier hands the scores round and frees the stage. A wave then weighs the
// keys for its heads, and the second barrier hands the weights round and shows the next stage.

#include "device/gpu/kernels/nvidia/key_scorer.h"
#include "device/gpu/kernels/splits.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::attention {

inline constexpr int kMergedColumns = 8;

// A wave's columns of the values lie under one of FP8's scales.
inline constexpr int kMostWaveColumns = kMostValueWidth / kWaves;
inline constexpr int kColumnTiles = kMostWaveColumns / kTile;

template <TokenLayout kLayout, int kHeads>
struct Shared {
    static constexpr bool kFp8 = is_fp8(kLayout);
    static constexpr bool kHasFewHeads = kHeads == kTileHeads;
    static constexpr int kResidentBlocks = kHasFewHeads ? 2 : 1;

    // With few heads, it all fits in the 99 KiB of the smallest chips.
    static constexpr int kStages = (kFp8 ? 3 : 2) + (kHasFewHeads ? 0 : 1);

    std::array<TokenStage<kFp8>, kStages> stages;

    // For each of FP8's scales. The padding spreads the banks.
    using Weights = std::array<std::array<std::uint16_t, kStageKeys + kPiece>, kHeads>;
    std::array<Weights, kFp8 ? kScaleGroups : 1> weights;

    // Each thread's sums of the splits so far, for the columns that its registers have no room for.
    static constexpr int kTotalsInRegisters =
        kHasFewHeads ? kColumnTiles / (is_full(kLayout) ? 1 : 2) : 0;
    using Totals = std::array<std::array<Float4, kThreads>, kHeads / kTileHeads>;
    std::array<Totals, kColumnTiles - kTotalsInRegisters> totals;

    RopeQueries<kHeads> rope_queries;
    WaveSlots waves;
    ScoreShares<kHeads> shares;
    SlotList list;

    // For each head.
    std::array<float, kHeads> rescales;
    std::array<Softmax, kHeads> splits;
    std::array<Softmax, kHeads> wholes;
    std::array<Blend, kHeads> blends;
};

template <TokenLayout kLayout>
HALFBYTE_DEVICE AttendKeys arguments_for(const AttendKeys& given) {
    return with_known_sizes<kLayout>(given);
}

/// Of a number from each lane. As integers, negative floats are in falling order.
HALFBYTE_DEVICE float largest_score(float score) {
    constexpr Word kSign = 0x80000000;
    const auto bits = std::bit_cast<Word>(score);
    const Word largest = isa::largest_in_wave(bits < kSign ? bits | kSign : ~bits);
    return std::bit_cast<float>(largest < kSign ? ~largest : largest & ~kSign);
}

template <TokenLayout kLayout, int kHeads>
class Walker {
public:
    HALFBYTE_DEVICE Walker(const AttendKeys& args, const Portion& portion,
                           Shared<kLayout, kHeads>& shared)
        : args_(args), portion_(portion), shared_(shared), scorer_(args, portion) {
        const int columns =
            args.values.width > kMostValueWidth / 2 ? kMostWaveColumns : kMostWaveColumns / 2;
        first_column_ = wave() * columns;
        own_columns_ = lesser(columns, args.values.width - first_column_);
#pragma unroll
        for (int i = 0; i < kColumnTiles * kTiles; ++i) {
            total(i / kTiles, i % kTiles) = Float4{};
        }
        if (thread() < kHeads) {
            shared.wholes[thread()] = {};
        }
    }

    /// On so many listed keys.
    HALFBYTE_DEVICE void start(int keys) {
#pragma unroll 1
        for (int i = 0; i < kStages; ++i) {
            fetch(shared_.stages[i], i * kStageKeys, keys);
        }
        stage_ = 0;
        isa::wait_for_copies<kStages - 1>();
        barrier();
    }

    /// From `first` of the listed `keys`.
    HALFBYTE_DEVICE void walk_split(int first, int keys) {
        std::array<Softmax, kTiles> softmaxes = {};  // with the weight of the lane's keys alone
        sums_ = {};
        const int end = lesser(first + kSplitKeys, keys);
#pragma unroll 1
        for (int key = first; key < end; key += kStageKeys) {
            TokenStage<kFp8>& tokens = shared_.stages[stage_];
            scorer_.score(tokens, shared_.rope_queries, shared_.shares);
            const Values values = read_values(tokens);

            barrier();
            fetch(tokens, key + kStages * kStageKeys, keys);
            find_weights(values.scales, end - key, softmaxes);

            isa::wait_for_copies<kStages - 1>();
            barrier();
            add_values(values);
            stage_ = stage_ + 1 == kStages ? 0 : stage_ + 1;
        }

#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            const float weight = reduce_lanes<kLanes>(softmaxes[tile].weight, kAdd);
            if (const int head = weighed_head(tile); lane() == 0) {
                shared_.splits[head] = {softmaxes[tile].largest, weight};
                shared_.blends[head] = shared_.wholes[head].merge(shared_.splits[head]);
            }
        }
        barrier();
    }

    HALFBYTE_DEVICE void merge_split() {
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            const Blend even = shared_.blends[held_head(tile, 0)];
            const Blend odd = shared_.blends[held_head(tile, 1)];
#pragma unroll
            for (int i = 0; i < kColumnTiles; ++i) {
                const Float4 old = total(i, tile);
                const Float4 sums = sums_[i][tile] * kLift;
                total(i, tile) = Float4{even.of(old[0], sums[0]), odd.of(old[1], sums[1]),
                                        even.of(old[2], sums[2]), odd.of(old[3], sums[3])};
            }
        }
    }

    HALFBYTE_DEVICE void write_split(int split) const {
        for_each_head([&](int tile, int odd, int head) {
            float* to = split_at(args_, portion_.row, head, split);
            for_each_column([&](int i, int lower, int column) {
                store<float>(to + column, sums_[i][tile][2 * lower + odd] * kLift);
            });
        });
        if (const int head = isa::afresh(thread()); head < portion_.heads) {
            write_softmax(args_, split_at(args_, portion_.row, portion_.head(head), split),
                          shared_.splits[head]);
        }
    }

    HALFBYTE_DEVICE void write_output() {
        for_each_head([&](int tile, int odd, int head) {
            const bool has_keys = portion_.end_key > 0;  // and so has passed a barrier
            const float normalizer =
                has_keys ? shared_.wholes[held_head(tile, odd)].normalizer(sink_of(args_, head))
                         : 0;
            for_each_column([&](int i, int lower, int column) {
                write_value(args_.output, portion_.row, head, column,
                            total(i, tile)[2 * lower + odd] * normalizer);
            });
        });
    }

private:
    static constexpr bool kFp8 = is_fp8(kLayout);
    static constexpr float kLift = kFp8 ? kFp8Lift : 1;
    static constexpr int kTiles = kHeads / kTileHeads;
    static constexpr int kStages = Shared<kLayout, kHeads>::kStages;

    using ValueSums = std::array<std::array<Float4, kTiles>, kColumnTiles>;
    using Scales = std::array<float, kFp8 ? kScaleGroups : 1>;

    struct Values {
        std::array<ValueTile<kFp8>, kColumnTiles> tiles;
        Scales scales;  // of key `lane()`
    };

    static HALFBYTE_DEVICE int weighed_head(int tile) { return tile * kTileHeads + wave(); }

    HALFBYTE_DEVICE Float4& total(int column_tile, int tile) {
        const int beyond = column_tile - Shared<kLayout, kHeads>::kTotalsInRegisters;
        return beyond < 0 ? totals_[column_tile][tile] : shared_.totals[beyond][tile][thread()];
    }

    HALFBYTE_DEVICE bool has_column_tile(int index) const {
        return is_full(kLayout) || index * kTile < isa::afresh(own_columns_);
    }

    template <class Visit>
    HALFBYTE_DEVICE void for_each_head(const Visit& visit) const {
#pragma unroll
        for (int i = 0; i < 2 * kTiles; ++i) {
            // Were these found before the main loop, they would take its registers.
            if (const int head = isa::afresh(held_head(i / 2, i)); head < portion_.heads) {
                visit(i / 2, i % 2, portion_.first_head + head);
            }
        }
    }

    template <class Visit>
    HALFBYTE_DEVICE void for_each_column(const Visit& visit) const {
        const int first = isa::afresh(first_column_);
#pragma unroll
        for (int i = 0; i < 2 * kColumnTiles; ++i) {
            if (has_column_tile(i / 2)) {
                visit(i / 2, i % 2, first + i / 2 * kTile + ValueTile<kFp8>::held_column(i % 2));
            }
        }
    }

    HALFBYTE_DEVICE void fetch(TokenStage<kFp8>& tokens, int first_key, int keys) const {
        if (first_key < keys) {
            const int own = isa::afresh(thread()) / kTokenThreads;
            const int head = is_full(kLayout) ? 0 : isa::afresh(portion_.cached_head);
            copy_token<kLayout>(args_, shared_.list.from(first_key)[own], head, tokens[own]);
        }
        isa::commit_copies();
    }

    HALFBYTE_DEVICE Values read_values(const TokenStage<kFp8>& tokens) const {
        Values values = {.tiles = {}, .scales = {1}};
#pragma unroll
        for (int i = 0; i < kColumnTiles; ++i) {
            if (has_column_tile(i)) {
                values.tiles[i].read(tokens, args_.first_value + first_column_ + i * kTile);
            }
        }
        if constexpr (kFp8) {
            values.scales = std::bit_cast<Scales>(
                *reinterpret_cast<const Float4*>(tokens[lane()].scales.data()) * kFp8Lift);
        }
        return values;
    }

    /// A wave takes a head of each tile, and a lane a key. The stage has only so many `keys`.
    HALFBYTE_DEVICE void find_weights(const Scales& scales, int keys,
                                      std::array<Softmax, kTiles>& softmaxes) {
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            const int head = weighed_head(tile);
            float score = shared_.shares.of(0, head, lane());
#pragma unroll
            for (int share = 1; share < kScaleGroups; ++share) {
                score += shared_.shares.of(share, head, lane());
            }
            score = lane() < keys ? score * args_.scale : -kInfinity;

            Softmax& softmax = softmaxes[tile];
            const float largest = greater(softmax.largest, largest_score(score));
            const float rescale = isa::exp2(softmax.largest - largest);
            const float weight = isa::exp2(score - largest);
            softmax = {largest, softmax.weight * rescale + weight};
            if (lane() == 0) {
                shared_.rescales[head] = rescale;
            }
#pragma unroll
            for (std::size_t group = 0; group < scales.size(); ++group) {
                shared_.weights[group][head][lane()] = isa::pack_bf16(weight * scales[group], 0);
            }
        }
    }

    HALFBYTE_DEVICE void add_values(const Values& values) {
        if (!has_column_tile(0)) {
            return;
        }
        const int group = kFp8 ? (args_.first_value + first_column_) / kCacheScaleWidth : 0;
        std::array<HeadOperands, kTiles> weights = {};
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            weights[tile] = isa::load_matrices<false>(
                &shared_.weights[group][tile * kTileHeads + lane() % 8][lane() / 8 * kPiece]);
            const float even = shared_.rescales[held_head(tile, 0)];
            const float odd = shared_.rescales[held_head(tile, 1)];
#pragma unroll
            for (auto& sums : sums_) {
                sums[tile] *= Float4{even, odd, even, odd};
            }
        }
#pragma unroll
        for (int i = 0; i < kColumnTiles; ++i) {
            if (has_column_tile(i)) {
                const RowOperands columns = values.tiles[i].operands();
#pragma unroll
                for (int tile = 0; tile < kTiles; ++tile) {
                    sums_[i][tile] = multiply_heads(columns, weights[tile], sums_[i][tile]);
                }
            }
        }
    }

    const AttendKeys& args_;
    const Portion& portion_;
    Shared<kLayout, kHeads>& shared_;
    KeyScorer<kLayout, kHeads> scorer_;
    int first_column_;  // of the values that the wave takes
    int own_columns_;
    int stage_ = 0;

    ValueSums sums_ = {};
    ValueSums totals_ = {};
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::attention
