#pragma once

#include <cstdint>
#include <vector>

#include "scheduler/tenant.h"

namespace halfbyte {

/// Shares a step's `chunk` of rows among the requests in prefill, which come oldest first,
/// and sets each one's `rows`. `clock` orders the tenants' turns.
///
/// Tenants get equal parts, and what one cannot use goes to the others. Up to half of a tenant's
/// part is for the requests that overtook, the shortest first, and the rest goes by age.
void share_chunk(std::vector<Running*> prefills, int chunk, std::uint64_t& clock);

}  // namespace halfbyte
