#pragma once

#include "backends/cases/op_cases.h"

namespace halfbyte {

/// Those of `op_cases` that multiply no matrices.
std::vector<OpCase> light_cases();

}  // namespace halfbyte
