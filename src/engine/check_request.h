#pragma once

#include "engine/executor.h"
#include "scheduler/request.h"

namespace halfbyte {

/// Fails, with the field and its limit, for a request that no executor of this capacity can run.
void check_request(const Request& request, const Capacity& capacity);

}  // namespace halfbyte
