#pragma once

#include <cstdint>
#include <vector>

#include "ops/ops.h"
#include "schedule/plan.h"

namespace halfbyte {

/// A plan laid flat, as a device reads it.
struct StepInputs {
    explicit StepInputs(const Plan& plan);

    // One for each row.
    std::vector<TokenId> tokens;
    std::vector<std::int32_t> positions;
    std::vector<std::int32_t> first_pages;

    std::vector<std::int32_t> page_tables;
    std::vector<LogitBias> biases;

    // One for each row that needs logits.
    std::vector<std::int32_t> picked_rows;
    std::vector<op::Pick> picks;

private:
    void add_rows(const PlanEntry& entry);
    void add_pick(const PlanEntry& entry, int row, TokenId target);
};

/// Hands the results of `StepInputs::picks` back to the plan's entries.
Outcome collect_outcome(const Plan& plan, const std::vector<op::Picked>& picked);

}  // namespace halfbyte
