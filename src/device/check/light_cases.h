#pragma once

#include "device/check/op_cases.h"

namespace halfbyte {

/// Those of `op_cases` that check the small ops, such as sums, RoPE, routing and bookkeeping.
std::vector<OpCase> light_cases();

}  // namespace halfbyte
