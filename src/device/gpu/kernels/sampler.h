#pragma once

// Sampling and scoring, by the rules of device/host/sampler.cpp. First many blocks each sum up one
// chunk of a row. Then one block on each rank finishes the row, and reads logits again only where
// the summaries leave the result open.

#include "device/gpu/kernels/sampling/changes.h"
#include "device/gpu/kernels/sampling/draw.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {
namespace sampling {

/// Of a whole wave's tokens.
HALFBYTE_DEVICE Mass mass_of(const Tokens& tokens, float factor) {
    const float largest = largest_of(tokens.logits);
    float weight = 0;
#pragma unroll
    for (const float logit : tokens.logits) {
        weight += exponential((logit - largest) * factor);
    }
    return {largest, reduce_lanes<kLanes>(weight, kAdd)};
}

/// Of a whole wave's tokens, of which the thread's first `real` ones are not padding.
HALFBYTE_DEVICE bool are_finite(const Tokens& tokens, int real) {
    Word largest = 0;
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        largest = greater(largest, i < real ? magnitude_bits(tokens.logits[i]) : 0);
    }
    return isa::ballot(largest >= kInfinityBits) == 0;
}

/// The wave's winner where there is no noise.
HALFBYTE_DEVICE Contender target_or_best(const Tokens& tokens, TokenId target) {
    Standing best = 0;
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        if (target == op::kNoTarget || target == tokens.first + i) {
            best = greater(best, standing_of(tokens.logits[i], tokens.first + i));
        }
    }
    best = best_in_wave(best);
    return best < kLowestStanding ? Contender{} : Contender{0, index_of(best), logit_of(best)};
}

HALFBYTE_DEVICE Summary summarize_wave(const SampleRows& args, const op::Pick& pick,
                                       Shared& shared) {
    Tokens tokens = load_tokens(args, at(args.logits, block().x), block().y);
    Summary summary = {.model = mass_of(tokens, 1)};
    if (!are_finite(tokens, args.tokens - own_column(block().y))) {
        summary.model.weight = kNan;
    }
    if (changes_logits(pick)) {
        change_logits(args, pick, tokens, shared);
    }
    if (!has_noise(pick)) {
        summary.contender = target_or_best(tokens, pick.target);
        return summary;
    }
    const float factor = factor_of(pick);
    summary.drawn = mass_of(tokens, factor);
    summary.contender = reduce_lanes<kLanes>(
        draw_among(tokens, summary.drawn.largest, factor, noise_of(args)), merging(factor));
    return summary;
}

HALFBYTE_DEVICE void summarize_chunk(const SampleRows& args, const op::Pick& pick, Shared& shared) {
    const Summary own = summarize_wave(args, pick, shared);
    if (lane() == 0) {
        shared.summaries[wave()] = std::bit_cast<SummaryWords>(own);
    }
    barrier();
    if (wave() == 0) {
        const Summary one =
            lane() < waves() ? std::bit_cast<Summary>(shared.summaries[lane()]) : Summary{};
        const Summary chunk = reduce_lanes<Shared::kMostWaves>(one, merging(factor_of(pick)));
        if (lane() == 0) {
            store_whole(summary_place(args, block().y), chunk);
        }
    }
}

HALFBYTE_DEVICE Summary summarize_row(const SampleRows& args, float factor) {
    Summary own;
    for (int chunk = lane(); chunk < args.chunks; chunk += kLanes) {
        own = merge(own, load_whole<Summary>(summary_place(args, chunk)), factor);
    }
    return reduce_ranks(args.peers, reduce_lanes<kLanes>(own, merging(factor)), merging(factor));
}

/// As the model gave it, from the rank that has it.
HALFBYTE_DEVICE float fetch_logit(const SampleRows& args, TokenId id) {
    const int column = id - args.first_token;
    const bool is_own = column >= 0 && column < args.tokens;
    return reduce_ranks(args.peers, is_own ? at(args.logits, block().x)[column] : 0, kAdd);
}

/// With its logit as the model gave it.
HALFBYTE_DEVICE Contender choose_token(const SampleRows& args, const op::Pick& pick,
                                       const Summary& row, Shared& shared) {
    const bool is_changed = changes_logits(pick);
    Contender winner = row.contender;
    if (has_noise(pick)) {
        const float* drawn = is_changed ? at(args.changed, block().x) : at(args.logits, block().x);
        Draw draw(args, pick, {drawn, true, row.drawn.largest}, shared);
        winner = draw.run(winner, row.drawn.weight);
    }
    winner.id = winner.id == kNoToken ? 0 : winner.id;  // a mask may leave none
    winner.logit = is_changed ? fetch_logit(args, winner.id) : winner.logit;
    return winner;
}

HALFBYTE_DEVICE void finish_row(const SampleRows& args, const op::Pick& pick, Shared& shared) {
    const Summary row = summarize_row(args, factor_of(pick));
    const bool finite = in_all_lanes(magnitude_bits(row.model.weight) < kInfinityBits);
    op::Picked& picked = args.output[block().x];
    if (thread() == 0) {
        picked = {.finite = finite};
    }
    if (!finite) {
        return;
    }

    const float log_total = row.model.largest + static_cast<float>(logarithm(row.model.weight));
    const Contender token = choose_token(args, pick, row, shared);
    if (thread() == 0) {
        picked.token = {token.id, token.logit - log_total};
    }
    if (pick.top_logprobs > 0) {
        list_top(args, {at(args.logits, block().x), false, row.model.largest}, pick.top_logprobs,
                 log_total, picked.top.data(), shared);
    }
}

}  // namespace sampling

/// The grid is (rows, chunks).
HALFBYTE_DEVICE void summarize_logits(const SampleRows& args, sampling::Shared& shared) {
    const op::Pick pick = args.picks[block().x];
    sampling::summarize_chunk(args, pick, shared);
}

/// A block for each row.
HALFBYTE_DEVICE void sample(const SampleRows& args, sampling::Shared& shared) {
    const op::Pick pick = args.picks[block().x];
    sampling::finish_row(args, pick, shared);
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
