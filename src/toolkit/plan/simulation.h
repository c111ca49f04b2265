#pragma once

#include "toolkit/bench/point.h"
#include "toolkit/bench/workload.h"
#include "toolkit/plan/deployment.h"

namespace halfbyte::plan {

/// What `halfbyte bench` would measure at this rate. The real schedulers and the real routing run
/// on a virtual clock, with the shared prefixes cached on every replica. A run that has broken the
/// bound on first tokens is cut short, and its figures mean little.
bench::Point simulate(const Deployment& deployment, const bench::Workload& workload, double rate,
                      const bench::Bound& bound);

}  // namespace halfbyte::plan
