#pragma once

#include "cli/flags/flags.h"
#include "toolkit/bench/knee.h"
#include "toolkit/bench/workload.h"

namespace halfbyte {

/// Adds the groups "The workload" and "The load".
void add_workload_flags(Flags& flags, bench::WorkloadOptions& options);

/// Adds the group "The bound".
void add_bound_flags(Flags& flags, bench::Bound& bound, bench::KneeSearch& search);

}  // namespace halfbyte
