#pragma once

#include "ops/ops.h"

namespace halfbyte {

/// Carries out pick number `index`. `log_total` is the log of the sum of its logits' exponentials,
/// and NaN if one of them is not finite.
void pick_token(const op::Sample& args, int index, float log_total);

}  // namespace halfbyte
