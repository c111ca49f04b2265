#pragma once

// The delta rule's chain. A state's value columns do not depend on one another, so each stays in
// the registers of a few lanes while a run's tokens pass by.

#include "device/gpu/kernels/recurrence/state.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// Takes in `kCount` tokens from `kFirst`, each while the next is read. Of each `kCount`
/// neighbouring lanes, the nth gets their sum for the nth token. That adds in the order of
/// `reduce_lanes`, with far fewer exchanges.
template <int kFirst, int kCount, class State>
HALFBYTE_DEVICE State::Sums take_in_tokens(State& state, const PreparedStage& stage,
                                           typename State::Operands& next) {
    if constexpr (kCount == 1) {
        const auto token = next;
        if constexpr (kFirst + 1 < kStageTokens) {
            next = state.read(stage[kFirst + 1]);
        }
        keep_in_place();
        return state.take_in(token);
    } else {
        constexpr int kHalf = kCount / 2;
        const auto earlier = take_in_tokens<kFirst, kHalf>(state, stage, next);
        const auto later = take_in_tokens<kFirst + kHalf, kHalf>(state, stage, next);
        const bool keeps_later = (thread() & kHalf) != 0;
        return (keeps_later ? later : earlier) + swap_lanes(keeps_later ? earlier : later, kHalf);
    }
}

template <StateBlock kShape>
HALFBYTE_DEVICE void take_in_run(const DeltaTokens& args, const HeadOfRun& own,
                                 PreparedStages<kShape>& shared) {
    static_assert(2 * kStageTokens == kVectorLanes);
    const RunPositions& tokens = own.tokens;
    StateColumns<kShape> state(args, own);
    TokenFeed<kShape> feed(own, shared);

    int stop = tokens.stop_after(tokens.run.held - 1);
    for (int first = tokens.run.held;; first += kStageTokens) {
        for (; first >= tokens.start && first + kStageTokens <= stop; first += kStageTokens) {
            const PreparedStage& stage = feed.template stage_from<true>(first);
            auto next = state.read(stage[0]);
            const auto sums = take_in_tokens<0, kStageTokens>(state, stage, next);
            state.write(first + thread() % kStageTokens, sums + swap_lanes(sums, kStageTokens));
        }

        // A stage with a stop in it, or with tokens that have no row, goes token by token.
        const PreparedStage& stage = feed.template stage_from<false>(first);
#pragma nounroll
        for (int position = first; position < first + kStageTokens; ++position) {
            if (position == stop) {
                state.save_at(position);
                stop = tokens.stop_after(position);
            }
            if (position >= tokens.end()) {
                return;
            }
            const auto parts = state.take_in(state.read(stage[position - first]));
            if (position >= tokens.start) {
                state.write(position, reduce_lanes<kVectorLanes>(parts, kAdd));
            }
        }
    }
}

/// The grid is (heads, columns, runs), so on AMD a head's blocks share a die if eight divides the
/// heads. After the columns comes one more block, which keeps the head's inputs.
template <StateBlock kShape>
HALFBYTE_DEVICE void delta_rule(const DeltaTokens& args, PreparedStages<kShape>& shared) {
    const HeadOfRun own(args, block().z, block().x);
    if (own.tokens.run.rows == 0) {
        return;
    }
    if (block().y * kShape.columns() < args.inputs[kValuePart].width) {
        take_in_run(args, own, shared);
    } else {
        remember_inputs(args, own);
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
