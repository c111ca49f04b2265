#include "engine/runner/step_outputs.h"

#include <utility>

namespace halfbyte {
namespace {

/// The samples up to the first that is not the next draft.
void add_accepted(const PlanEntry& entry, std::span<const TokenId> drafts,
                  std::span<const op::Picked> samples, OutputEntry& result) {
    result.finite = result.finite && samples[0].finite;
    result.sampled.push_back(scored_token(samples[0], *entry.sampling));

    // A fault in a later row ends the chain. The next step meets it, as it would without drafts.
    for (int i = 0; i < entry.drafts && samples[i].token.id == drafts[i] && samples[i + 1].finite;
         ++i) {
        result.sampled.push_back(scored_token(samples[i + 1], *entry.sampling));
    }
}

}  // namespace

ScoredToken scored_token(const op::Picked& picked, const Sampling& sampling) {
    return {picked.token.id,
            picked.token.logprob,
            {picked.top.begin(), picked.top.begin() + sampling.top_logprobs}};
}

StepOutput collect_output(const StepPlan& plan, std::span<const op::Picked> picked,
                          std::span<const std::vector<TokenId>> last_drafts) {
    const auto take = [&](std::size_t count) {
        return std::exchange(picked, picked.subspan(count)).first(count);
    };

    StepOutput output;
    for (const PlanEntry& entry : plan.entries) {
        OutputEntry& result = output.entries.emplace_back();
        for (const op::Picked& score : take(entry.targets.size())) {
            result.finite = result.finite && score.finite;
            result.scores.push_back(scored_token(score, *entry.sampling));
        }
        if (entry.samples) {
            const std::span<const TokenId> drafts =
                entry.tokens.back() == kPendingToken ? std::span(last_drafts[entry.request_slot])
                                                     : std::span(entry.tokens).last(entry.drafts);
            add_accepted(entry, drafts, take(1 + entry.drafts), result);
        }
    }
    return output;
}

}  // namespace halfbyte
