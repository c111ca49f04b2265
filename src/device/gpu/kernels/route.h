#pragma once

// Chooses each row's experts, by the rules of device/host/router.cpp. A wave takes a row.

#include "device/gpu/kernels/standing.h"
#include "device/gpu/kernels/uses.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

using Preferences = std::array<float, kMostExperts>;

template <int kBlockWaves>
struct RouteShared {
    WaveSlots waves;
    std::array<Preferences, kBlockWaves> preferences;
};

/// The standing that `wanted` of the first `count` scores reach.
template <class Score>
HALFBYTE_DEVICE Standing cutoff_in_wave(int count, int wanted, const Score& score) {
    Standing cutoff = ~Standing{0};
    for (int found = 0; found < wanted; ++found) {
        Standing best = 0;
        for (int i = lane(); i < count; i += kLanes) {
            const Standing own = standing_of(score(i), i);
            best = own < cutoff || found == 0 ? greater(best, own) : best;
        }
        cutoff = best_in_wave(best);
    }
    return cutoff;
}

class RowRouter {
public:
    HALFBYTE_DEVICE RowRouter(const op::Route& args, int row, Preferences& preferences)
        : args_(args),
          row_(row),
          logits_(at(args.logits, row)),
          experts_(args.logits.width),
          preferences_(preferences) {}

    HALFBYTE_DEVICE void run() {
        if (args_.scoring == op::Scoring::softmax) {
            prepare_softmax();
        }
        if (is_given(args_.table)) {
            prefer_listed();
        } else {
            prefer_by_score();
        }
        const Standing cutoff = cutoff_in_wave(experts_, args_.experts.width,
                                               [&](int expert) { return preferences_[expert]; });
        write_choices(keep_chosen_scores(cutoff));
    }

private:
    static constexpr float kNotChosen = -1;  // which no score is

    HALFBYTE_DEVICE float score(int expert) const {
        const auto logit = load<float>(logits_ + expert);
        if (args_.scoring == op::Scoring::root_of_softplus) {
            return __builtin_sqrtf(softplus(logit));
        }
        return args_.scoring == op::Scoring::sigmoid ? sigmoid(logit)
                                                     : exponential(logit - largest_) / total_;
    }

    HALFBYTE_DEVICE void prepare_softmax() {
        for (int i = lane(); i < experts_; i += kLanes) {
            largest_ = greater(largest_, load<float>(logits_ + i));
        }
        largest_ = reduce_lanes<kLanes>(largest_, kLargest);
        for (int i = lane(); i < experts_; i += kLanes) {
            total_ += exponential(load<float>(logits_ + i) - largest_);
        }
        total_ = reduce_lanes<kLanes>(total_, kAdd);
    }

    HALFBYTE_DEVICE void prefer_listed() {
        const int* listed = at(args_.table, load<int>(at(args_.tokens, row_)));
        for (int i = lane(); i < experts_; i += kLanes) {
            preferences_[i] = 0;
        }
        isa::sync_wave();
        for (int i = lane(); i < args_.experts.width; i += kLanes) {
            preferences_[load<int>(listed + i)] = 1;
        }
        isa::sync_wave();
    }

    HALFBYTE_DEVICE void prefer_by_score() {
        for (int i = lane(); i < experts_; i += kLanes) {
            preferences_[i] = score(i) + (is_given(args_.bias) ? at(args_.bias, 0)[i] : 0);
        }
        if (args_.top_groups < args_.groups) {
            keep_best_groups();
        }
    }

    /// A group scores the sum of its two best.
    HALFBYTE_DEVICE void keep_best_groups() {
        const int size = experts_ / args_.groups;
        const auto group_score = [&](int group) {
            float best = -kInfinity;
            float second = -kInfinity;
            for (int i = group * size; i < (group + 1) * size; ++i) {
                second = greater(second, lesser(best, preferences_[i]));
                best = greater(best, preferences_[i]);
            }
            return best + second;
        };

        isa::sync_wave();
        const Standing cutoff = cutoff_in_wave(args_.groups, args_.top_groups, group_score);
        for (int group = lane(); group < args_.groups; group += kLanes) {
            const bool is_dropped = standing_of(group_score(group), group) < cutoff;
            for (int i = group * size; is_dropped && i < (group + 1) * size; ++i) {
                preferences_[i] = -kInfinity;
            }
        }
        isa::sync_wave();
    }

    /// Replaces each preference with the expert's score, or `kNotChosen`. Gives the scores' sum.
    HALFBYTE_DEVICE float keep_chosen_scores(Standing cutoff) {
        float sum = 0;
        for (int expert = lane(); expert < experts_; expert += kLanes) {
            const bool is_chosen = standing_of(preferences_[expert], expert) >= cutoff;
            const float kept = is_chosen ? score(expert) : kNotChosen;
            preferences_[expert] = kept;
            sum += is_chosen ? kept : 0;
        }
        return reduce_lanes<kLanes>(sum, kAdd);
    }

    HALFBYTE_DEVICE void write_choices(float sum) const {
        int earlier = 0;
        for (int expert = lane(); wave_is_below(expert, experts_); expert += kLanes) {
            const float kept = expert < experts_ ? preferences_[expert] : kNotChosen;
            const std::uint64_t votes = isa::ballot(kept != kNotChosen);
            if (kept != kNotChosen) {
                const float weight = args_.normalize ? kept / (sum + 1e-20F) : kept;
                write_choice(earlier + votes_before(votes), expert, weight * args_.scale);
            }
            earlier += __builtin_popcountll(votes);
        }
    }

    HALFBYTE_DEVICE void write_choice(int place, int expert, float weight) const {
        if (is_given(args_.padding) && load<int>(at(args_.padding, row_)) != 0) {
            expert = op::kNoExpert;
        }
        store(at(args_.experts, row_) + place, expert);
        store(at(args_.weights, row_) + place, weight);
        if (is_given(args_.load) && expert != op::kNoExpert) {
            isa::count_up(at(args_.load, 0) + expert, 1);
        }
    }

    const op::Route& args_;
    int row_;
    const float* logits_;
    int experts_;
    Preferences& preferences_;
    float largest_ = -kInfinity;
    float total_ = 0;
};

/// For one of the `blocks` that share the rows.
template <int kBlockWaves>
HALFBYTE_DEVICE void route_rows(const RouteRows& args, int first, int count, int blocks,
                                RouteShared<kBlockWaves>& shared) {
    const int end = lesser(first + count, args.op.logits.rows);
    for (int row = first + wave(); row < end; row += kBlockWaves) {
        RowRouter(reread(args.op), row, shared.preferences[wave()]).run();
    }
    if (args.lists.uses != nullptr) {
        // A place in a list takes a trip to memory, so all the block's uses ask at once.
        isa::finish_stores();
        barrier();
        const int uses_of_row = args.lists.choices.uses_of_row;
        for (int use = first * uses_of_row + thread(); use < end * uses_of_row;
             use += kBlockWaves * kLanes) {
            note_use(args.lists, use);
        }
        group_uses(args.lists, blocks, shared.waves);
    }
}

HALFBYTE_DEVICE void route(const RouteRows& args, RouteShared<kWaves>& shared) {
    route_rows(args, block().x * kWaves, kWaves, isa::blocks_in_x(), shared);
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
