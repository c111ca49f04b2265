#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "base/counter_rng.h"
#include "base/numbers.h"
#include "device/host/host_backend.h"
#include "device/host/host_view.h"
#include "device/host/top_k.h"

namespace halfbyte {
namespace {

// After a skip, this many tokens are looked at one by one.
constexpr int kStretch = 32;

// The logit of a masked token. It is finite, or it would look like a fault.
constexpr float kMasked = std::numeric_limits<float>::lowest();

/// Calls `visit` with every token that `skip` does not pass over.
template <class Skip, class Visit>
void search(std::span<const float> logits, const Skip& skip, const Visit& visit) {
    const int size = static_cast<int>(logits.size());
    for (TokenId id = 0; id < size;) {
        id = skip(id, size);
        for (const int end = std::min(id + kStretch, size); id < end; ++id) {
            visit(id);
        }
    }
}

/// The best tokens with their logits, best first; ties go to the lower id.
void list_best(std::span<const float> logits, const LogitMath& math, std::span<TokenLogprob> best) {
    std::ranges::fill(best, TokenLogprob{0, -kInfinity});
    const auto skip = [&](int first, int size) {
        return math.skip_below(logits.data(), first, size, best.back().logprob);
    };
    search(logits, skip, [&](TokenId id) {
        if (logits[id] > best.back().logprob) {
            std::size_t place = best.size() - 1;
            for (; place > 0 && logits[id] > best[place - 1].logprob; --place) {
                best[place] = best[place - 1];
            }
            best[place] = {id, logits[id]};
        }
    });
}

bool has_penalties(const op::Pick& pick) {
    return pick.repetition_penalty != 1 || pick.frequency_penalty != 0 ||
           pick.presence_penalty != 0;
}

void apply_penalties(const op::Sample& args, const op::Pick& pick, std::span<float> logits) {
    constexpr int kUnseen = -1;
    thread_local std::vector<int> output_uses;  // all unseen between calls
    thread_local std::vector<TokenId> seen;
    output_uses.resize(logits.size(), kUnseen);
    seen.clear();

    const RowContext context(args.batch, pick.row);
    for (int position = 0; position < context.length(); ++position) {
        const TokenId id = value_at(args.history, context.slot(position));
        if (output_uses[id] == kUnseen) {
            output_uses[id] = 0;
            seen.push_back(id);
        }
        output_uses[id] += position >= pick.prompt_length ? 1 : 0;
    }
    for (const TokenId id : seen) {
        const int uses = std::exchange(output_uses[id], kUnseen);
        float& logit = logits[id];
        logit = logit > 0 ? logit / pick.repetition_penalty : logit * pick.repetition_penalty;
        logit = std::clamp(logit, -1e30F, 1e30F);  // an extreme penalty must not overflow
        if (uses > 0) {
            logit -= pick.frequency_penalty * static_cast<float>(uses) + pick.presence_penalty;
        }
    }
}

void apply_mask(const op::Sample& args, const op::Pick& pick, std::span<float> logits) {
    for (std::size_t first = 0; first < logits.size(); first += 32) {
        const std::uint32_t word =
            value_at(args.masks, pick.first_mask_word + static_cast<int>(first / 32));
        const auto some = logits.subspan(first, std::min<std::size_t>(32, logits.size() - first));
        if (word == 0) {
            std::ranges::fill(some, kMasked);
            continue;
        }
        for (std::uint32_t masked = ~word; masked != 0; masked &= masked - 1) {
            if (const std::size_t bit = std::countr_zero(masked); bit < some.size()) {
                some[bit] = kMasked;
            }
        }
    }
}

/// Draws by Gumbel-max from the tokens that top-k, top-p and min-p leave. Those are always the
/// best ones, so a threshold describes them, and the logits need no sorting and no change.
class Draw {
public:
    Draw(std::span<const float> logits, const LogitMath& math, LogitScale scale, CounterRng noise)
        : logits_(logits), math_(math), scale_(scale), noise_(noise) {}

    void keep_top_k(int top_k) {
        constexpr int kFew = 64;
        thread_local std::vector<TokenLogprob> best;
        thread_local std::vector<std::int32_t> kept;
        if (top_k <= kFew) {
            best.resize(top_k);
            list_best(logits_, math_, best);
            keep_before(best.back().id, 1);
            return;
        }
        kept.resize(top_k);
        choose_top(logits_, kept);
        const auto logit_of = [&](TokenId id) { return logits_[id]; };
        keep_before(std::ranges::min(kept | std::views::reverse, {}, logit_of), 1);
    }

    /// Of the tokens that are left.
    double weight() const {
        const float below_level = std::nextafter(level_, -kInfinity);
        const int rest = static_cast<int>(logits_.size()) - ties_end_;
        return math_.weight_above(logits_.data(), ties_end_, scale_, below_level) +
               math_.weight_above(logits_.data() + ties_end_, rest, scale_, level_);
    }

    /// Keeps the tokens that rank before this one, which with `itself` at 1 stays too.
    void keep_before(TokenId token, int itself) {
        level_ = logits_[token];
        ties_end_ = level_ == kMasked ? 0 : token + itself;
    }

    /// `floor` is the least scaled logit that may win.
    TokenId winner(float floor) const {
        TokenId winner = 0;
        double best = -std::numeric_limits<float>::max();
        const auto skip = [&](int first, int size) {
            first = math_.skip_below(logits_.data(), first, size, level_);
            return math_.skip_losers(logits_.data(), first, size, scale_, noise_.key(),
                                     static_cast<float>(best));
        };
        search(logits_, skip, [&](TokenId id) {
            const float logit = (logits_[id] - scale_.largest) * scale_.factor;
            if (logit < floor || !is_left(id)) {
                return;
            }
            // The noise is below -log(1 - u), so the leading bits spare most tokens two logs.
            const std::uint64_t bits = noise_.bits(id);
            if (logit + std::numbers::ln2 * (std::countl_one(bits) + 1) <= best) {
                return;
            }
            const double score = logit - std::log(-std::log(CounterRng::to_uniform(bits)));
            if (score > best) {
                best = score;
                winner = id;
            }
        });
        return winner;
    }

private:
    bool is_left(TokenId id) const {
        return logits_[id] > level_ || (logits_[id] == level_ && id < ties_end_);
    }

    std::span<const float> logits_;
    const LogitMath& math_;
    LogitScale scale_;
    CounterRng noise_;

    float level_ = kMasked;
    TokenId ties_end_ = 0;
};

/// Logits, with what is known of them at a temperature of 1.
struct Logits {
    std::span<const float> values;
    float largest = 0;
    std::optional<float> weight;
};

TokenId draw(const op::Pick& pick, int position, const Logits& logits, const LogitMath& math) {
    const std::span values = logits.values;
    const int size = static_cast<int>(values.size());
    // An infinite factor would make the best token's scaled logit NaN.
    if (pick.temperature == 0 || std::isinf(1 / pick.temperature)) {
        const auto first = values.begin() + math.skip_below(values.data(), 0, size, logits.largest);
        return static_cast<TokenId>(std::find(first, values.end(), logits.largest) -
                                    values.begin());
    }

    Draw draw(values, math, {logits.largest, 1 / pick.temperature},
              CounterRng(pick.seed).fork(pick.choice).fork(position));
    const bool cut = pick.top_k > 0 && pick.top_k < size;
    if (cut) {
        draw.keep_top_k(pick.top_k);
    }
    const float floor = std::log(pick.min_p);
    if (pick.top_p >= 1) {
        return draw.winner(floor);
    }

    // A winner is in the nucleus if the tokens above it weigh less than top_p; if not, nothing
    // below it is either, and the same noise picks among the rest.
    const bool known = logits.weight && pick.temperature == 1 && !cut;
    const double nucleus = pick.top_p * (known ? *logits.weight : draw.weight());
    while (true) {
        const TokenId winner = draw.winner(floor);
        draw.keep_before(winner, 0);
        if (const double above = draw.weight(); above < nucleus || above == 0) {
            return winner;
        }
    }
}

TokenId sample(const op::Sample& args, const op::Pick& pick, Logits logits, const LogitMath& math) {
    if (has_penalties(pick) || pick.biases > 0 || pick.first_mask_word != op::kNoMask) {
        thread_local std::vector<float> changed;
        changed.assign(logits.values.begin(), logits.values.end());
        if (has_penalties(pick)) {
            apply_penalties(args, pick, changed);
        }
        for (int i = 0; i < pick.biases; ++i) {
            const LogitBias& bias = value_at(args.biases, pick.first_bias + i);
            changed[bias.id] += bias.bias;
        }
        if (pick.first_mask_word != op::kNoMask) {
            apply_mask(args, pick, changed);
        }
        logits = {changed, math.largest(changed.data(), args.logits.width)};
    }
    return draw(pick, value_at(args.batch.positions, pick.row), logits, math);
}

void pick_token(const op::Sample& args, int index, const LogitMath& math) {
    const op::Pick& pick = value_at(args.picks, index);
    const auto logits = at(args.logits, index);
    const float largest = math.largest(logits.data(), args.logits.width);

    op::Picked& picked = value_at(args.output, index);
    picked = {.finite = std::isfinite(largest)};
    if (picked.finite) {
        const float weight =
            math.weight_above(logits.data(), args.logits.width, {largest}, -kInfinity);
        const float log_total = largest + std::log(weight);
        const TokenId id = pick.target == op::kNoTarget
                               ? sample(args, pick, {logits, largest, weight}, math)
                               : pick.target;
        picked.token = {id, logits[id] - log_total};

        const auto top = std::span(picked.top).first(pick.top_logprobs);
        if (!top.empty()) {
            list_best(logits, math, top);
        }
        for (TokenLogprob& token : top) {
            token.logprob -= log_total;
        }
    }
}

}  // namespace

void HostBackend::compute(const op::Sample& args) {
    for_each_row(args.logits.rows, [&](int row) { pick_token(args, row, logit_math()); });
}

}  // namespace halfbyte
