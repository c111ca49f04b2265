#pragma once

#include <optional>
#include <string_view>

#include "toolkit/bench/point.h"
#include "toolkit/bench/workload.h"
#include "toolkit/plan/deployment.h"

namespace halfbyte::plan {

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
