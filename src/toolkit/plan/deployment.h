#pragma once

#include <cmath>

#include "model/layout.h"
#include "scheduler/scheduler.h"
#include "toolkit/plan/step_costs.h"

namespace halfbyte::plan {

/// Each draft is accepted with the same odds, if those before it were.
struct Acceptance {
    /// The depth at which the user states an accept length.
    static constexpr int kStatedDepth = 5;

    double odds = 0;

    static Acceptance from_length(double tokens_a_step) {
        Acceptance found;
        for (int bit = 1; bit < 40; ++bit) {
            const Acceptance higher = {found.odds + std::ldexp(1.0, -bit)};
            found = higher.length(kStatedDepth) <= tokens_a_step ? higher : found;
        }
        return found;
    }

    /// Tokens a step, with the one that needs no draft.
    double length(int depth) const { return depth == 0 ? 1 : 1 + odds * length(depth - 1); }
};

/// A simulated server.
struct Deployment {
    Layout layout;
    const StepCosts* costs = nullptr;
    SchedulerOptions scheduler;  // of each data-parallel rank
    Acceptance acceptance;
    int vocab_size = 0;

    int depth() const { return scheduler.speculation.depth; }
};

}  // namespace halfbyte::plan
