#include "backends/host/sampler.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

#include "backends/host/host_view.h"
#include "backends/host/top_k.h"
#include "base/counter_rng.h"
#include "base/numbers.h"

namespace halfbyte {
namespace {

/// The best tokens, best first; ties go to the lower id.
void list_best(std::span<const float> logits, float log_total, std::span<TokenLogprob> best) {
    if (best.empty()) {
        return;
    }
    std::ranges::fill(best, TokenLogprob{0, -kInfinity});
    for (TokenId id = 0; id < std::ssize(logits); ++id) {
        if (logits[id] > best.back().logprob) {
            std::size_t place = best.size() - 1;
            for (; place > 0 && logits[id] > best[place - 1].logprob; --place) {
                best[place] = best[place - 1];
            }
            best[place] = {id, logits[id]};
        }
    }
    for (TokenLogprob& token : best) {
        token.logprob -= log_total;
    }
}

void apply_penalties(const op::Sample& args, const op::Pick& pick, std::span<float> logits) {
    if (pick.repetition_penalty == 1 && pick.frequency_penalty == 0 && pick.presence_penalty == 0) {
        return;
    }
    constexpr int kUnseen = -1;
    thread_local std::vector<int> output_uses;
    output_uses.assign(logits.size(), kUnseen);

    const RowContext context(args.batch, pick.row);
    for (int position = 0; position < context.length(); ++position) {
        int& uses = output_uses[value_at(args.history, context.slot(position))];
        uses = std::max(uses, 0) + (position >= pick.prompt_length ? 1 : 0);
    }
    for (std::size_t id = 0; id < logits.size(); ++id) {
        const int uses = output_uses[id];
        if (uses == kUnseen) {
            continue;
        }
        float& logit = logits[id];
        logit = logit > 0 ? logit / pick.repetition_penalty : logit * pick.repetition_penalty;
        logit = std::clamp(logit, -1e30F, 1e30F);  // an extreme penalty must not overflow
        if (uses > 0) {
            logit -= pick.frequency_penalty * static_cast<float>(uses) + pick.presence_penalty;
        }
    }
}

void keep_top_k(std::span<float> logits, int top_k) {
    thread_local std::vector<std::int32_t> kept;
    kept.resize(top_k);
    choose_top(logits, kept);

    auto gap = logits.begin();
    for (const std::int32_t id : kept) {
        std::fill(gap, logits.begin() + id, -kInfinity);
        gap = logits.begin() + id + 1;
    }
    std::fill(gap, logits.end(), -kInfinity);
}

/// The token whose logit plus Gumbel noise is highest, which is a draw from the softmax.
TokenId gumbel_max(std::span<const float> logits, float floor, const CounterRng& noise) {
    TokenId winner = 0;
    double best = -std::numeric_limits<double>::max();
    for (TokenId id = 0; id < std::ssize(logits); ++id) {
        if (logits[id] < floor) {
            continue;
        }
        // The noise is below -log(1 - u), so the leading bits spare nearly every token two logs.
        const std::uint64_t bits = noise.bits(id);
        if (logits[id] + std::numbers::ln2 * (std::countl_one(bits) + 1) <= best) {
            continue;
        }
        const double score = logits[id] - std::log(-std::log(CounterRng::to_uniform(bits)));
        if (score > best) {
            best = score;
            winner = id;
        }
    }
    return winner;
}

double total_weight(std::span<const float> logits) {
    double total = 0;
    for (const float logit : logits) {
        // The best logit is 0, so all that this skips weighs less than a rounding error together.
        if (logit > -32) {
            total += std::exp(logit);
        }
    }
    return total;
}

void keep_better_than(std::span<float> logits, TokenId token) {
    const float level = logits[token];
    for (TokenId id = 0; id < std::ssize(logits); ++id) {
        if (logits[id] < level || (logits[id] == level && id >= token)) {
            logits[id] = -kInfinity;
        }
    }
}

TokenId draw(const op::Pick& pick, int position, std::span<float> logits) {
    const auto best = std::ranges::max_element(logits);
    const auto best_id = static_cast<TokenId>(best - logits.begin());
    if (pick.temperature == 0) {
        return best_id;
    }
    if (pick.top_k > 0 && pick.top_k < std::ssize(logits)) {
        keep_top_k(logits, pick.top_k);
    }
    const float largest = *best;
    for (float& logit : logits) {
        logit = (logit - largest) / pick.temperature;
    }

    const CounterRng noise = CounterRng(pick.seed).fork(pick.choice).fork(position);
    const float floor = std::log(pick.min_p);
    if (pick.top_p >= 1) {
        return gumbel_max(logits, floor, noise);
    }

    // Top-p without a sort. A winner is in the nucleus if the tokens above it weigh less than
    // top_p; if not, nothing below it is either, and the same noise picks among the rest.
    const double nucleus = pick.top_p * total_weight(logits);
    while (true) {
        const TokenId winner = gumbel_max(logits, floor, noise);
        if (logits[winner] == 0 && winner <= best_id) {
            return winner;
        }
        keep_better_than(logits, winner);
        if (total_weight(logits) < nucleus) {
            return winner;
        }
    }
}

TokenId sample(const op::Sample& args, const op::Pick& pick, std::span<const float> raw_logits) {
    thread_local std::vector<float> logits;
    logits.assign(raw_logits.begin(), raw_logits.end());

    apply_penalties(args, pick, logits);
    for (int i = 0; i < pick.biases; ++i) {
        const LogitBias& bias = value_at(args.biases, pick.first_bias + i);
        logits[bias.id] += bias.bias;
    }
    return draw(pick, value_at(args.batch.positions, pick.row), logits);
}

}  // namespace

void pick_token(const op::Sample& args, int index, float log_total) {
    const op::Pick& pick = value_at(args.picks, index);
    const auto logits = at(args.logits, index);

    op::Picked& picked = value_at(args.output, index);
    picked = {.finite = std::isfinite(log_total)};
    if (picked.finite) {
        const TokenId id = pick.target == op::kNoTarget ? sample(args, pick, logits) : pick.target;
        picked.token = {id, logits[id] - log_total};
        list_best(logits, log_total, std::span(picked.top).first(pick.top_logprobs));
    }
    if (pick.target == op::kNoTarget && pick.seat != op::kNoSeat) {
        value_at(args.last_sampled, pick.seat) = picked.token.id;
    }
}

}  // namespace halfbyte
