#include "toolkit/eval/divergence.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/function_ref.h"
#include "toolkit/common/percentile.h"

namespace halfbyte::eval {
namespace {

// Student's t at 97.5%, with one degree of freedom fewer than there are blocks.
constexpr double kStudentT = 2.0930240544;
static_assert(kDivergenceBlocks == 20);

Estimate mean_of(const std::vector<TokenDivergence>& tokens,
                 FunctionRef<double(const TokenDivergence&)> value_of) {
    const auto count = static_cast<double>(tokens.size());
    double total = 0;
    for (const TokenDivergence& token : tokens) {
        total += value_of(token);
    }
    const double mean = total / count;

    std::vector<double> excess(kDivergenceBlocks);
    for (std::size_t i = 0; i < tokens.size(); ++i) {
        excess[i * kDivergenceBlocks / tokens.size()] += value_of(tokens[i]) - mean;
    }
    double squares = 0;
    for (const double block : excess) {
        squares += block * block;
    }
    const double error = std::sqrt(squares * kDivergenceBlocks / (kDivergenceBlocks - 1)) / count;
    return {mean, mean - kStudentT * error, mean + kStudentT * error};
}

}  // namespace

TokenDivergence compare_logits(std::span<const float> baseline, std::span<const float> candidate,
                               TokenId next) {
    const auto baseline_top = std::ranges::max_element(baseline);
    const auto candidate_top = std::ranges::max_element(candidate);

    double baseline_total = 0;
    double candidate_total = 0;
    double weighted_gap = 0;
    for (std::size_t i = 0; i < baseline.size(); ++i) {
        const float ours = baseline[i] - *baseline_top;
        const float theirs = candidate[i] - *candidate_top;
        const double weight = std::exp(ours);
        baseline_total += weight;
        candidate_total += std::exp(theirs);
        weighted_gap += weight * (ours - theirs);
    }
    if (!std::isfinite(baseline_total) || !std::isfinite(weighted_gap)) {
        fail("the {} gives logits that are not numbers",
             std::isfinite(baseline_total) ? "candidate" : "baseline");
    }

    const double kl = weighted_gap / baseline_total + std::log(candidate_total / baseline_total);
    return {
        .kl = std::max(0.0, kl),
        .baseline_loss = std::log(baseline_total) + *baseline_top - baseline[next],
        .candidate_loss = std::log(candidate_total) + *candidate_top - candidate[next],
        .same_top = baseline_top - baseline.begin() == candidate_top - candidate.begin(),
    };
}

Divergence summarize(const std::vector<TokenDivergence>& tokens) {
    ensure(tokens.size() >= kDivergenceBlocks, "every block has a token");
    using Token = const TokenDivergence&;

    std::vector<double> sorted(tokens.size());
    std::ranges::transform(tokens, sorted.begin(), &TokenDivergence::kl);
    std::ranges::sort(sorted);

    const Estimate kl = mean_of(tokens, [](Token token) { return token.kl; });
    const Estimate same = mean_of(tokens, [](Token token) { return token.same_top ? 1.0 : 0.0; });
    const Estimate loss = mean_of(tokens, [](Token token) { return token.baseline_loss; });
    const Estimate added_loss =
        mean_of(tokens, [](Token token) { return token.candidate_loss - token.baseline_loss; });

    return {
        .tokens = std::ssize(tokens),
        .mean_kl = {kl.value, std::max(0.0, kl.low), kl.high},
        .median_kl = percentile(sorted, 0.5),
        .p99_kl = percentile(sorted, 0.99),
        .max_kl = sorted.back(),
        .top1_agreement = {same.value, std::max(0.0, same.low), std::min(1.0, same.high)},
        .baseline_perplexity = std::exp(loss.value),
        .candidate_perplexity = std::exp(loss.value + added_loss.value),
        .perplexity_ratio = {std::exp(added_loss.value), std::exp(added_loss.low),
                             std::exp(added_loss.high)},
    };
}

}  // namespace halfbyte::eval
