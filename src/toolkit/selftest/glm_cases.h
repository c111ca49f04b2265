#pragma once

// The hot ops as one of eight ranks meets them in GLM-5.2.

#include "toolkit/selftest/timed_case.h"

namespace halfbyte {

inline constexpr int kMostTimedRows = 16'384;

/// Of steps with few rows.
std::vector<TimedCase> glm_decode_cases();

/// Of one chunk of a prompt.
std::vector<TimedCase> glm_prefill_cases();

/// Every hot op at this many rows.
std::vector<TimedCase> glm_cases_with_rows(int rows);

}  // namespace halfbyte
