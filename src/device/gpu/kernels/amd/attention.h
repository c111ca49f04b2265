#pragma once

// Attention of 16 heads on AMD's chips, by a block of four waves.
//
// In each stage a wave scores its share, and takes its columns of all the keys' values into
// registers. One barrier then hands the scores round, frees the stage, and shows the next one.
// Every wave finds all the weights, which saves a second barrier.

#include "device/gpu/kernels/amd/key_scorer.h"
#include "device/gpu/kernels/amd/token_loader.h"
#include "device/gpu/kernels/amd/value_sums.h"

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
             args.output.head_stride, args.sinks);
    if constexpr (!is_full(kLayout)) {
        to_lanes(args.selected.offset, args.selected.row_stride);
        if constexpr (kSkipsPadding) {
            to_lanes(args.keys.data, args.keys.token_bytes, args.rope.data, args.rope.token_bytes,
                     args.values.data, args.values.token_bytes);
        }
    }
    return args;
}

template <TokenLayout kLayout, int kHeads>
class Walker : public ValueSums<kLayout, TokenStage<kLayout>::kTiles> {
public:
    HALFBYTE_DEVICE Walker(const AttendKeys& args, const Portion& portion,
                           Shared<kLayout, kHeads>& shared)
        : Walker::ValueSums(args, portion, first_column(args), wave_columns(args)),
          shared_(shared),
          loader_(args, portion.cached_head, shared.list),
          scorer_(args, portion),
          staged_column_(args.first_value + first_column(args)) {}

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
        this->start_split();
        const int end = lesser(first + kSplitKeys, keys);
        if (this->has_value(0)) {
            walk<true>(first, end);
        } else {
            walk<false>(first, end);
        }
        this->end_split();
    }

private:
    using Stage = TokenStage<kLayout>;
    using Values = typename ValueSums<kLayout, Stage::kTiles>::Values;

    static constexpr int kStages = Shared<kLayout, kHeads>::kStages;
    static_assert(kStages * Stage::kKeys <= SlotList::kLead);

    static HALFBYTE_DEVICE int wave_columns(const AttendKeys& args) {
        const bool is_narrow = kSkipsPadding && args.values.width <= kWaves * kRunColumns;
        return is_narrow ? kRunColumns : kWaveColumns;
    }

    static HALFBYTE_DEVICE int first_column(const AttendKeys& args) {
        return WaveShare<kLayout>().number * wave_columns(args);
    }

    /// A wave without values only loads and scores.
    template <bool kHasValues>
    HALFBYTE_DEVICE void walk(int first, int end) {
#pragma unroll 1
        for (int key = first; key < end; key += Stage::kKeys) {
            Stage& stage = *stage_;

            // With no other wave to run meanwhile, all reads start before the first is needed.
            const auto slots = loader_.look_up(key + kStages * Stage::kKeys);
            const auto own_keys = scorer_.read(stage, shared_.masks, key);
            isa::keep_schedule();
            const auto values = kHasValues ? read_values(stage) : Values{};
            isa::keep_schedule();

            auto& scores = shared_.scores[turn_];
            scores.put(scorer_.score(own_keys));
            isa::wait_for_loads<(kStages - 2) * Stage::kLoads>();
            isa::barrier_between_stages();

            const auto all_scores = scores.add_shares();
            loader_.fetch(stage, slots);
            if constexpr (kHasValues) {
                this->add(values, all_scores);
            }
            stage_ = stage_ == &shared_.stages.back() ? shared_.stages.data() : stage_ + 1;
            turn_ ^= 1;
        }
    }

    HALFBYTE_DEVICE Values read_values(const Stage& stage) const {
        return Walker::ValueSums::read_values(
            &stage.tiles[0].columns[staged_column_ / Stage::kChunkColumns], sizeof stage.tiles[0],
            Stage::kFp8 ? stage.scales[staged_column_ / kCacheScaleWidth].data() : nullptr);
    }

    Shared<kLayout, kHeads>& shared_;
    TokenLoader<kLayout> loader_;
    KeyScorer<kLayout> scorer_;
    int staged_column_;  // of the wave's values
    Stage* stage_ = nullptr;
    int turn_ = 0;
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::attention
