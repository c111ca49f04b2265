#pragma once

#include <span>
#include <vector>

#include "device/ops.h"
#include "scheduler/step_plan.h"

namespace halfbyte {

ScoredToken scored_token(const op::Picked& picked, const Sampling& sampling);

/// Hands the results of `StepInputs::picks` back to the plan's entries. `last_drafts`, by
/// request slot, is for the entries whose drafts were still pending.
StepOutput collect_output(const StepPlan& plan, std::span<const op::Picked> picked,
                          std::span<const std::vector<TokenId>> last_drafts);

}  // namespace halfbyte
