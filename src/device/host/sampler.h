#pragma once

#include "device/host/logit_math.h"
#include "device/ops.h"

namespace halfbyte {

/// Carries out pick number `index`.
void pick_token(const op::Sample& args, int index, const LogitMath& math);

}  // namespace halfbyte
