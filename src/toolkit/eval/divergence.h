#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/tokens.h"
#include "toolkit/eval/estimate.h"
#include "toolkit/eval/result_file.h"

namespace halfbyte::eval {

/// What two models make of one position. In nats.
struct TokenDivergence {
    double kl = 0;  // of the candidate from the baseline, weighted by the baseline
    double baseline_loss = 0;
    double candidate_loss = 0;
    bool same_top = false;
};

TokenDivergence compare_logits(std::span<const float> baseline, std::span<const float> candidate,
                               TokenId next);

struct Divergence {
    std::int64_t tokens = 0;
    Estimate mean_kl;
    double median_kl = 0;
    double p99_kl = 0;
    double max_kl = 0;
    Estimate top1_agreement;
    double baseline_perplexity = 0;
    double candidate_perplexity = 0;
    Estimate perplexity_ratio;  // candidate over baseline
};

/// Neighbouring tokens are alike, so intervals come from the means of this many runs of them.
inline constexpr int kDivergenceBlocks = 20;

/// Needs a token for each block.
Divergence summarize(const std::vector<TokenDivergence>& tokens);

struct KlResult {
    std::string baseline;
    std::string candidate;
    Settings settings;
    Divergence divergence;
};

std::string format_kl(const KlResult& result);
void write_kl(const std::filesystem::path& path, const KlResult& result);

}  // namespace halfbyte::eval
