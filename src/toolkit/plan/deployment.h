#pragma once

#include "model/layout.h"
#include "scheduler/scheduler.h"
#include "toolkit/plan/step_costs.h"

namespace halfbyte::plan {

/// Each draft is accepted with the same odds, if those before it were.
struct Acceptance {
    /// Where accept lengths are stated.
    static constexpr int kStatedDepth = 5;

    double odds = 0;

    static Acceptance from_length(double tokens_a_step);

    /// Tokens a step, with the one that needs no draft.
    double length(int depth) const;
};

/// A server that is not there.
struct Deployment {
    Layout layout;
    const StepCosts& costs;
    SchedulerOptions scheduler;  // of each data-parallel rank
    Acceptance acceptance;
    int vocab_size = 0;

    int depth() const { return scheduler.speculation.depth; }
};

}  // namespace halfbyte::plan
