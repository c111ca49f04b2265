#pragma once

#include "runtime/loading/model_options.h"

namespace halfbyte {

/// If a launcher started this process and it is not the leader, runs its rank until the leader
/// stops, and returns true.
bool follow_if_launched(const ModelOptions& options);

}  // namespace halfbyte
