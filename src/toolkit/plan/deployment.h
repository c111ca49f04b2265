#pragma once

#include <cmath>
#include <optional>
#include <string_view>

#include "model/layout.h"
#include "scheduler/scheduler.h"
#include "toolkit/bench/point.h"
#include "toolkit/bench/workload.h"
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

/// What `halfbyte bench` would measure at this rate. The real schedulers and the real routing run
/// on a virtual clock, with the shared prefixes cached on every replica. A run that has broken the
/// bound on first tokens is cut short, and its figures mean little.
bench::Point simulate(const Deployment& deployment, const bench::Workload& workload, double rate,
                      const bench::Bound& bound);

/// A workload's mean request, in tokens.
struct Demand {
    double input = 0;
    double uncached = 0;  // if the cache never forgot
    double output = 0;
    double own = 0;     // that it holds in the cache, less a shared prefix
    double shared = 0;  // of all the shared prefixes together

    static Demand of(const bench::Workload& workload);
};

/// What a deployment can keep up for ever. A simulated run is finite, and can hide a queue that is
/// still growing, so no knee is taken above this.
struct SteadyState {
    double request_rate = 0;
    std::string_view limited_by;
};

SteadyState fastest_steady_state(const Deployment& deployment, const Demand& demand,
                                 const bench::Bound& bound, std::optional<int> max_concurrency);

/// Tokens a second after the first, of a request that is alone.
double single_stream_speed(const Deployment& deployment, const Demand& demand);

}  // namespace halfbyte::plan
