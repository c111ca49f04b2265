#pragma once

#include "backends/host/logit_math.h"
#include "ops/ops.h"

namespace halfbyte {

/// Carries out pick number `index`.
void pick_token(const op::Sample& args, int index, const LogitMath& math);

}  // namespace halfbyte
