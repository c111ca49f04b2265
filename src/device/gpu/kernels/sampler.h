#pragma once

// A block samples or scores one row of logits, by the rules of device/host/sampler.cpp.

#include "base/counter_rng.h"
#include "device/gpu/arguments/sampler.h"
#include "device/gpu/kernels/memory.h"
#include "device/gpu/kernels/ranking.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

struct Candidate {
    double score;
    std::int64_t id;
};

/// Passes over a row of logits. Every thread gets each result.
class LogitRow {
public:
    HALFBYTE_DEVICE LogitRow(const float* values, int size, TopShared& shared)
        : values_(values), size_(size), shared_(&shared) {}

    HALFBYTE_DEVICE float operator[](TokenId id) const { return load<float>(values_ + id); }
    HALFBYTE_DEVICE Standing standing(TokenId id) const { return standing_of((*this)[id], id); }

    struct Survey {
        Standing best;
        bool finite;
    };

    HALFBYTE_DEVICE Survey survey() const {
        Standing best = 0;
        Word largest = 0;
        pass_over(values_, size_, [&](float logit, TokenId id) {
            best = greater(best, standing_of(logit, id));
            largest = greater(largest, magnitude_bits(logit));
        });
        return {reduce_block(best, kLargest, shared_->waves),
                reduce_block(largest, kLargest, shared_->waves) < kInfinityBits};
    }

    /// Zero if there is no such token.
    HALFBYTE_DEVICE Standing best_below(Standing limit) const {
        Standing best = 0;
        pass_over(values_, size_, [&](float logit, TokenId id) {
            const Standing own = standing_of(logit, id);
            best = own < limit ? greater(best, own) : best;
        });
        return reduce_block(best, kLargest, shared_->waves);
    }

    /// Of the tokens from `cutoff` up. Each weighs exp((logit - largest) * factor).
    HALFBYTE_DEVICE double weight(Standing cutoff, float largest, float factor) const {
        double total = 0;
        float some = 0;
        const auto add = [&](float logit, TokenId id) {
            some += standing_of(logit, id) >= cutoff ? exponential((logit - largest) * factor) : 0;
        };
        pass_over(values_, size_, add, [&] {
            total += some;
            some = 0;
        });
        return reduce_block(total, kAdd, shared_->waves);
    }

    /// `first` is the best token.
    HALFBYTE_DEVICE TokenId draw(const op::Pick& pick, int position, TokenId first) const {
        if (pick.temperature == 0) {
            return first;
        }
        const float largest = (*this)[first];
        const float factor = 1 / pick.temperature;
        const float floor = pick.min_p > 0 ? static_cast<float>(logarithm(pick.min_p)) : -kInfinity;
        const CounterRng noise = CounterRng(pick.seed).fork(pick.choice).fork(position);

        Standing cutoff = 0;
        if (pick.top_k > 0 && pick.top_k < size_) {
            cutoff = find_cutoff(values_, size_, pick.top_k, *shared_);
        }
        const double nucleus = pick.top_p < 1 ? pick.top_p * weight(cutoff, largest, factor) : 0;

        // A winner is in the nucleus if the tokens above it weigh less than top_p; if not, nothing
        // below it is either, and the same noise picks among the rest.
        while (true) {
            const TokenId id = winner(cutoff, largest, factor, floor, noise, first);
            if (pick.top_p >= 1 || id == first) {
                return id;
            }
            cutoff = standing(id) + 1;
            if (weight(cutoff, largest, factor) < nucleus) {
                return id;
            }
        }
    }

private:
    /// By Gumbel-max. The best token is always in the draw.
    HALFBYTE_DEVICE TokenId winner(Standing cutoff, float largest, float factor, float floor,
                                   const CounterRng& noise, TokenId first) const {
        const auto score_of = [&](TokenId id) {
            return ((*this)[id] - largest) * factor - logarithm(-logarithm(noise.uniform(id)));
        };
        Candidate best = {score_of(first), first};

        // The noise is below -log(1 - u), so its leading bits spare most tokens the two logarithms.
        // The bar is what a token of this wave has reached, less a margin for rounding.
        constexpr float kMargin = 0.01F;
        float bar = static_cast<float>(best.score) - kMargin;
        Word hopeful = 0;
        int batch_start = thread();
        const auto screen = [&](float value, TokenId id) {
            const float logit = (value - largest) * factor;
            const auto ones = static_cast<float>(std::countl_one(noise.bits(id)) + 1);
            if (logit + std::numbers::ln2_v<float> * ones > bar && logit >= floor &&
                standing_of(value, id) >= cutoff) {
                hopeful |= 1U << (id - batch_start) / kThreads;
            }
        };
        pass_over(values_, size_, screen, [&] {
            for (; hopeful != 0; hopeful &= hopeful - 1) {
                const TokenId id = batch_start + std::countr_zero(hopeful) * kThreads;
                const double score = score_of(id);
                best = score > best.score ? Candidate{score, id} : best;
            }
            bar = reduce_lanes<kLanes>(static_cast<float>(best.score), kLargest) - kMargin;
            batch_start += kBatch * kThreads;
        });

        const auto better = [](Candidate one, Candidate other) {
            return one.score > other.score || (one.score == other.score && one.id < other.id)
                       ? one
                       : other;
        };
        return static_cast<TokenId>(reduce_block(best, better, shared_->waves).id);
    }

    const float* values_;
    int size_;
    TopShared* shared_;
};

HALFBYTE_DEVICE bool has_penalties(const op::Pick& pick) {
    return pick.repetition_penalty != 1 || pick.frequency_penalty != 0 ||
           pick.presence_penalty != 0;
}

HALFBYTE_DEVICE void apply_penalties(const SampleRows& args, const op::Pick& pick, float* logits) {
    // A count is twice the token's uses in the output, plus 1 if it is in the prompt.
    int* counts = at(args.uses, block().x);
    for (TokenId id = thread(); id < args.op.logits.width; id += kThreads) {
        counts[id] = 0;
    }
    barrier();
    const Context context(args.op.batch, pick.row);
    const auto count_of = [&](int position) {
        return counts + *at(args.op.history, context.slot(position));
    };
    const int prompt = lesser(pick.prompt_length, context.position + 1);
    for (int position = thread(); position < prompt; position += kThreads) {
        *count_of(position) = 1;
    }
    barrier();
    for (int position = prompt + thread(); position <= context.position; position += kThreads) {
        isa::count_up(count_of(position), 2);
    }
    barrier();

    for (TokenId id = thread(); id < args.op.logits.width; id += kThreads) {
        if (const int count = isa::count_up(counts + id, 0); count > 0) {
            float logit = logits[id];
            logit = logit > 0 ? logit / pick.repetition_penalty : logit * pick.repetition_penalty;
            logit = lesser(greater(logit, -1e30F), 1e30F);  // an extreme penalty must not overflow
            if (const int uses = count / 2; uses > 0) {
                logit -= pick.frequency_penalty * static_cast<float>(uses) + pick.presence_penalty;
            }
            logits[id] = logit;
        }
    }
}

/// The logits to draw from. A thread changes only the tokens that it reads in every pass.
HALFBYTE_DEVICE const float* change_logits(const SampleRows& args, const op::Pick& pick) {
    const float* logits = at(args.op.logits, block().x);
    if (!has_penalties(pick) && pick.biases == 0 && pick.first_mask_word == op::kNoMask) {
        return logits;
    }
    float* changed = at(args.changed, block().x);
    pass_over(logits, args.op.logits.width, [&](float logit, TokenId id) { changed[id] = logit; });
    if (has_penalties(pick)) {
        apply_penalties(args, pick, changed);
    }
    for (int i = 0; i < pick.biases; ++i) {
        if (const LogitBias bias = *at(args.op.biases, pick.first_bias + i);
            bias.id % kThreads == thread()) {
            changed[bias.id] += bias.bias;
        }
    }
    if (pick.first_mask_word != op::kNoMask) {
        const Word* mask = at(args.op.masks, pick.first_mask_word);
        for (TokenId id = thread(); id < args.op.logits.width; id += kThreads) {
            if ((mask[id / 32] >> id % 32 & 1) == 0) {
                changed[id] = -kInfinity;
            }
        }
    }
    barrier();
    return changed;
}

HALFBYTE_DEVICE void sample(const SampleRows& args, TopShared& shared) {
    const int size = args.op.logits.width;
    const op::Pick pick = *at(args.op.picks, block().x);
    const LogitRow logits(at(args.op.logits, block().x), size, shared);
    op::Picked& picked = *at(args.op.output, block().x);

    const auto [best, finite] = logits.survey();
    if (thread() == 0) {
        picked = {.finite = finite};
    }
    if (!finite) {
        return;
    }
    Standing next = best;
    const float largest = logits[index_of(next)];
    const float log_total = largest + static_cast<float>(logarithm(logits.weight(0, largest, 1)));

    TokenId id = pick.target;
    if (id == op::kNoTarget) {
        const float* changed = change_logits(args, pick);
        const LogitRow drawn(changed, size, shared);
        const bool is_changed = changed != at(args.op.logits, block().x);
        id = drawn.draw(pick, *at(args.op.batch.positions, pick.row),
                        index_of(is_changed ? drawn.survey().best : best));
    }
    if (thread() == 0) {
        picked.token = {id, logits[id] - log_total};
    }
    for (int place = 0; place < pick.top_logprobs; ++place) {
        next = place == 0 ? next : logits.best_below(next);
        if (thread() == 0) {
            picked.top[place] =
                next == 0 ? TokenLogprob{0, -kInfinity}
                          : TokenLogprob{index_of(next), logits[index_of(next)] - log_total};
        }
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
