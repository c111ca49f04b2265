#include "engine/step_inputs.h"

namespace halfbyte {

StepInputs::StepInputs(const Plan& plan) {
    for (const PlanEntry& entry : plan.entries) {
        int scored_row = static_cast<int>(tokens.size()) + entry.first_scored_row;
        add_rows(entry);
        for (const TokenId target : entry.targets) {
            add_pick(entry, scored_row++, target);
        }
        if (entry.samples) {
            add_pick(entry, static_cast<int>(tokens.size()) - 1, op::kNoTarget);
        }
    }
}

void StepInputs::add_rows(const PlanEntry& entry) {
    int position = entry.start;
    for (const TokenId token : entry.tokens) {
        tokens.push_back(token == kPendingToken ? -1 - entry.seat : token);
        positions.push_back(position++);
        first_pages.push_back(static_cast<std::int32_t>(page_tables.size()));
    }
    for (const PageId page : entry.pages) {
        page_tables.push_back(static_cast<std::int32_t>(page));
    }
}

void StepInputs::add_pick(const PlanEntry& entry, int row, TokenId target) {
    const Sampling& sampling = *entry.sampling;
    const int first_bias = static_cast<int>(biases.size());
    if (target == op::kNoTarget) {
        biases.insert(biases.end(), sampling.logit_bias.begin(), sampling.logit_bias.end());
    }

    picked_rows.push_back(row);
    picks.push_back({
        .row = row,
        .target = target,
        .seat = entry.seat,
        .prompt_length = entry.prompt_length,
        .repetition_penalty = sampling.repetition_penalty,
        .frequency_penalty = sampling.frequency_penalty,
        .presence_penalty = sampling.presence_penalty,
        .first_bias = first_bias,
        .biases = static_cast<int>(biases.size()) - first_bias,
        .temperature = sampling.temperature,
        .top_k = sampling.top_k,
        .top_p = sampling.top_p,
        .min_p = sampling.min_p,
        .seed = sampling.seed,
        .choice = sampling.choice,
        .top_logprobs = sampling.top_logprobs,
    });
}

Outcome collect_outcome(const Plan& plan, const std::vector<op::Picked>& picked) {
    Outcome outcome;
    auto next = picked.begin();
    for (const PlanEntry& entry : plan.entries) {
        OutcomeEntry& result = outcome.entries.emplace_back();
        const auto take = [&] {
            const op::Picked& one = *next++;
            result.finite = result.finite && one.finite;
            return ScoredToken{one.token.id,
                               one.token.logprob,
                               {one.top.begin(), one.top.begin() + entry.sampling->top_logprobs}};
        };
        while (result.scores.size() < entry.targets.size()) {
            result.scores.push_back(take());
        }
        if (entry.samples) {
            result.sampled.push_back(take());
        }
    }
    return outcome;
}

}  // namespace halfbyte
