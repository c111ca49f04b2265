#pragma once

// Attention of 16 heads on AMD's chips. Keys are the rows of the scores, and columns those of the
// sums, so a lane has to do with one head alone.
//
// In each stage a wave scores its share, and takes its columns of all the keys' values into
// registers. One barrier then hands the scores round, frees the stage, and shows the next one.

#include "device/gpu/kernels/amd/key_scorer.h"
#include "device/gpu/kernels/splits.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::attention {

inline constexpr int kTileHeads = kTile;
inline constexpr int kMergedColumns = 16;

template <TokenLayout kLayout, int kHeads>
struct Shared {
    static_assert(kHeads == kTileHeads);

    // The 64 KiB of gfx942 hold only two in BF16.
    static constexpr int kStages = kStepTiles == 1 && !is_fp8(kLayout) ? 2 : 3;

    std::array<ScoreShares<TokenStage<kLayout>::kTiles>, 2> scores;  // the stages take turns
    SlotList list;
    KeyMasks masks;
    RopeQueries<kHeads> rope_queries;
    WaveSlots waves;
    std::array<TokenStage<kLayout>, kStages> stages;
};

/// The scalar registers cannot hold them all.
template <TokenLayout kLayout>
HALFBYTE_DEVICE AttendKeys arguments_for(const AttendKeys& given) {
    const auto to_lanes = [](auto&... values) { (isa::keep_in_lanes(values), ...); };
    AttendKeys args = with_known_sizes<kLayout>(given);
    to_lanes(args.splits, args.most_splits, args.arrivals, args.output.data, args.output.row_bytes,
             args.output.head_stride);
    if constexpr (!is_full(kLayout)) {
        to_lanes(args.keys.data, args.keys.token_bytes, args.rope.data, args.rope.token_bytes,
                 args.values.data, args.values.token_bytes, args.selected.offset,
                 args.selected.row_stride);
    }
    return args;
}

template <TokenLayout kLayout, int kHeads>
class Walker {
public:
    HALFBYTE_DEVICE Walker(const AttendKeys& args, const Portion& portion,
                           Shared<kLayout, kHeads>& shared)
        : args_(args),
          portion_(portion),
          shared_(shared),
          loader_(args, portion.cached_head, shared.list),
          scorer_(args, portion),
          first_column_(own_.number * wave_columns(args)),
          own_columns_(lesser(wave_columns(args), args.values.width - first_column_)) {}

    /// On so many listed keys.
    HALFBYTE_DEVICE void start(int keys) {
#pragma unroll 1
        for (int i = 0; i < kStages; ++i) {
            loader_.fetch(shared_.stages[i], loader_.look_up(i * Stage::kKeys));
        }
        shared_.masks.fill(keys, round_up(keys, Stage::kKeys));
        scorer_.take(shared_.rope_queries);
        stage_ = shared_.stages.data();
        isa::wait_for_loads<(kStages - 1) * Stage::kLoads>();
        isa::barrier_between_stages();
    }

    /// From `first` of the listed `keys`.
    HALFBYTE_DEVICE void walk_split(int first, int keys) {
        split_ = {};
        weights_ = Sums{};
        sums_ = {};
        const int end = lesser(first + kSplitKeys, keys);
#pragma unroll 1
        for (int key = first; key < end; key += Stage::kKeys) {
            Stage& stage = *stage_;

            // With no other wave to run meanwhile, all reads start before the first is needed.
            const auto slots = loader_.look_up(key + kStages * Stage::kKeys);
            const auto own_keys = scorer_.read(stage, shared_.masks, key);
            isa::keep_schedule();
            const Values values = read_values(stage);
            isa::keep_schedule();

            auto& scores = shared_.scores[turn_];
            scores.put(own_.number, scorer_.score(own_keys));
            isa::wait_for_loads<(kStages - 2) * Stage::kLoads>();
            isa::barrier_between_stages();

            const ByKeyTile all_scores = scores.add_shares();
            loader_.fetch(stage, slots);
            add_values(values, find_weights(all_scores));
            stage_ = stage_ == &shared_.stages.back() ? shared_.stages.data() : stage_ + 1;
            turn_ ^= 1;
        }
        split_.weight = total_columns(weights_)[0];
    }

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
        const float normalizer = whole_.normalizer();
        for_each_result([&](int i, int column) {
            const Sums values = totals_[i] * normalizer;
            store(at(args_.output, portion_.row, own_head(), column),
                  std::uint64_t{isa::pack_bf16(values[2], values[3])} << 32 |
                      isa::pack_bf16(values[0], values[1]));
        });
    }

private:
    using Stage = TokenStage<kLayout>;
    using ByKeyTile = std::array<Sums, Stage::kTiles>;

    static constexpr bool kFp8 = Stage::kFp8;
    static constexpr int kStages = Shared<kLayout, kHeads>::kStages;
    static_assert(kStages * Stage::kKeys <= SlotList::kLead);
    static constexpr int kSteps = Stage::kTiles / kStepTiles;

    // A wave's columns of the values lie under one of FP8's scales.
    static constexpr int kMostColumns = kCacheScaleWidth;
    static constexpr int kColumnTiles = kMostColumns / kTile;

    // Narrow tokens leave out work in runs of so many columns.
    static constexpr int kRunColumns = kMostColumns / 2;

    struct Values {
        using Stored = Registers<kStepTiles * Stage::kValueBytes>;

        std::array<std::array<Stored, kColumnTiles>, kSteps> columns;
        ByKeyTile scales;
    };

    static HALFBYTE_DEVICE int wave_columns(const AttendKeys& args) {
        return args.values.width > kWaves * kRunColumns ? kMostColumns : kRunColumns;
    }

    static HALFBYTE_DEVICE Sums all_of(float value) { return Sums{value, value, value, value}; }

    HALFBYTE_DEVICE int own_head() const { return portion_.head(lane() % kTile); }

    /// Among the wave's.
    HALFBYTE_DEVICE bool has_value(int column) const {
        return is_full(kLayout) || column < isa::afresh(own_columns_);
    }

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

    HALFBYTE_DEVICE Values read_values(const Stage& stage) const {
        const int first = args_.first_value + first_column_;
        Values values = {};
#pragma unroll
        for (int i = 0; i < kColumnTiles; ++i) {
            const int column = i * kTile;
            if (column % kRunColumns == 0 && !has_value(column)) {
                break;
            }
            const int chunk = first / Stage::kChunkColumns + column / Stage::kChunkColumns;
#pragma unroll
            for (int step = 0; step < kSteps; ++step) {
                values.columns[step][i] = read_column<kFp8>(
                    stage.tiles[step * kStepTiles].columns[chunk].data(), sizeof stage.tiles[0],
                    column % Stage::kChunkColumns * Stage::kValueBytes);
            }
        }
        if constexpr (kFp8) {
#pragma unroll
            for (int tile = 0; tile < Stage::kTiles; ++tile) {
                values.scales[tile] = stage.read_scales(first, tile);
            }
        }
        return values;
    }

    /// Every wave finds all of them, which saves a second barrier.
    HALFBYTE_DEVICE ByKeyTile find_weights(const ByKeyTile& scores) {
        float largest = -kInfinity;
#pragma unroll
        for (int i = 0; i < Stage::kTiles * kSums; ++i) {
            largest = isa::maximum(largest, scores[i / kSums][i % kSums]);
        }
        largest = isa::maximum_of_column(isa::maximum(largest * args_.scale, split_.largest));

        const float rescale = isa::exp2(split_.largest - largest);
        split_.largest = largest;
#pragma unroll
        for (Sums& sums : sums_) {
            sums *= rescale;
        }

        ByKeyTile weights = {};
#pragma unroll
        for (int tile = 0; tile < Stage::kTiles; ++tile) {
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
        for (int tile = 0; tile < Stage::kTiles; ++tile) {
            const Sums scaled = kFp8 ? weights[tile] * values.scales[tile] : weights[tile];
            auto& pairs = packed[tile / kStepTiles];
            pairs[tile % kStepTiles * 2] = isa::pack_bf16(scaled[0], scaled[1]);
            pairs[tile % kStepTiles * 2 + 1] = isa::pack_bf16(scaled[2], scaled[3]);
        }
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
            for_each_in_bf16<kFp8, kRunColumns / kTile>(
                values.columns[step], [&](int i) { return has_value(i * kTile); },
                [&](int i, const auto& column) {
                    sums_[i] = multiply_step(column, packed[step], sums_[i]);
                });
        }
    }

    const AttendKeys& args_;
    const Portion& portion_;
    Shared<kLayout, kHeads>& shared_;
    TokenLoader<kLayout> loader_;
    KeyScorer<kLayout> scorer_;
    WaveShare<kLayout> own_;
    int first_column_;  // of the values that the wave takes
    int own_columns_;
    Stage* stage_ = nullptr;
    int turn_ = 0;

    Softmax split_;
    Softmax whole_;
    Sums weights_ = {};  // the lane's part of the split's
    std::array<Sums, kColumnTiles> sums_ = {};
    std::array<Sums, kColumnTiles> totals_ = {};
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::attention
