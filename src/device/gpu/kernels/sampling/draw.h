#pragma once

// Drawing by Gumbel-max. The chunks draw as if top-k, top-p and min-p left every token. If those
// rule the winner out, the same noise picks among the tokens that are left.

#include <numbers>

#include "base/counter_rng.h"
#include "device/gpu/kernels/sampling/top.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::sampling {

/// Without noise, the target or else the best token wins.
HALFBYTE_DEVICE bool has_noise(const op::Pick& pick) {
    return pick.target == op::kNoTarget && 1 / pick.temperature < kInfinity;
}

HALFBYTE_DEVICE float factor_of(const op::Pick& pick) {
    return has_noise(pick) ? greater(1 / pick.temperature, std::numeric_limits<float>::min()) : 1;
}

HALFBYTE_DEVICE CounterRng noise_of(const SampleRows& args) {
    const op::Pick& pick = args.picks[block().x];
    return CounterRng(pick.seed).fork(pick.choice).fork(*at(args.batch.positions, pick.row));
}

/// Of a whole wave's tokens.
HALFBYTE_DEVICE float largest_of(const Piece& values) {
    float largest = kLowestLogit;
#pragma unroll
    for (const float value : values) {
        largest = greater(largest, value);
    }
    return largest_in_wave(largest);
}

/// The thread's best, or none if it cannot be the best of the wave, whose `largest` logit is given.
HALFBYTE_DEVICE Contender draw_among(const Tokens& tokens, float largest, float factor,
                                     const CounterRng& noise) {
    // The leading ones of a token's random bits bound its noise, which spares nearly all tokens the
    // two logarithms. The lower bounds have room for rounding.
    constexpr float kLn2 = std::numbers::ln2_v<float>;
    Piece least = {};
    Piece most = {};
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        const float scaled = (tokens.logits[i] - largest) * factor;
        const auto ones = static_cast<float>(std::countl_one(noise.bits(tokens.first + i)));
        least[i] = scaled + (ones > 0 ? kLn2 * ones - 0.34F : -3.7F);
        most[i] = scaled + kLn2 * (ones + 1);
    }
    const float bar = largest_of(least);
    Word hopeful = 0;
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        hopeful |= most[i] > bar ? 1U << i : 0;
    }

    Contender best;
    for (; hopeful != 0; hopeful &= hopeful - 1) {
        const TokenId id = tokens.first + std::countr_zero(hopeful);
        Contender own = {-logarithm(-logarithm(noise.uniform(id))), id};
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            own.logit = id == tokens.first + i ? tokens.logits[i] : own.logit;
        }
        best = merge(best, own, factor);
    }
    return best;
}

/// The tokens that a pick leaves, on all ranks. Those are always the best ones.
class Draw {
public:
    HALFBYTE_DEVICE Draw(const SampleRows& args, const op::Pick& pick, const Logits& logits,
                         Shared& shared)
        : args_(args),
          pick_(pick),
          logits_(logits),
          shared_(shared),
          factor_(factor_of(pick)),
          floor_(pick.min_p > 0 ? static_cast<float>(logarithm(pick.min_p)) : -kInfinity) {}

    /// `winner` and `weight` are those of all tokens.
    HALFBYTE_DEVICE Contender run(Contender winner, float weight) {
        if (pick_.top_k > 0 && pick_.top_k < args_.vocab_size) {
            cutoff_ = find_cutoff(args_, logits_, pick_.top_k, shared_);
            weight = pick_.top_p < 1 ? weight_left() : weight;
        }
        const double nucleus = double{pick_.top_p} * weight;

        // A winner is in the nucleus if the tokens above it weigh less; if not, nothing below it is
        // either. A likely winner needs no pass: even all the others together weigh less.
        while (true) {
            if (in_all_lanes(!is_left(winner))) {
                winner = draw_again();
            }
            const float others = weight - exponential(scaled(winner.logit));
            if (in_all_lanes(pick_.top_p >= 1 || winner.id == kNoToken || others < nucleus)) {
                return winner;
            }
            cutoff_ = standing_of(winner.logit, winner.id) + 1;
            weight = weight_left();
            if (in_all_lanes(weight < nucleus || weight == 0)) {
                return winner;
            }
        }
    }

private:
    HALFBYTE_DEVICE float scaled(float logit) const { return (logit - logits_.largest) * factor_; }

    HALFBYTE_DEVICE bool is_left(float logit, TokenId id) const {
        return standing_of(logit, id) >= cutoff_ && scaled(logit) >= floor_;
    }

    HALFBYTE_DEVICE bool is_left(const Contender& token) const {
        return token.id != kNoToken && is_left(token.logit, token.id);
    }

    /// Before min-p.
    HALFBYTE_DEVICE float weight_left() const {
        float weight = 0;
        for_tokens_from(args_, logits_, cutoff_, [&](float logit, Standing /*standing*/) {
            weight += exponential(scaled(logit));
        });
        return reduce_ranks(args_.peers, reduce_block(weight, kAdd, shared_.waves), kAdd);
    }

    /// A chunk's winner that is still left is still its winner.
    HALFBYTE_DEVICE Contender draw_again() const {
        Contender best;
        const auto needs_a_draw = [&](const Summary& chunk) {
            if (is_left(chunk.contender)) {
                best = merge(best, chunk.contender, factor_);
                return false;
            }
            return is_left(chunk.drawn.largest, 0);
        };
        const CounterRng noise = noise_of(reread(args_));
        for_chunks(args_, needs_a_draw, [&](int chunk) {
            Tokens tokens = load_tokens(args_, logits_.row, chunk);
#pragma unroll
            for (int i = 0; i < kPiece; ++i) {
                float& logit = tokens.logits[i];
                logit = is_left(logit, tokens.first + i) ? logit : -kInfinity;
            }
            if (const float largest = largest_of(tokens.logits); largest > kLowestLogit) {
                best = merge(best, draw_among(tokens, largest, factor_, noise), factor_);
            }
        });
        best = reduce_block(best, merging(factor_), shared_.waves);
        return reduce_ranks(args_.peers, best, merging(factor_));
    }

    const SampleRows& args_;
    const op::Pick& pick_;
    Logits logits_;
    Shared& shared_;
    float factor_;
    float floor_;  // of a scaled logit
    Standing cutoff_ = kLowestStanding;
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::sampling
