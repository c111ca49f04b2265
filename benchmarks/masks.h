#pragma once

#include "runtime/served_model.h"

namespace halfbyte {

/// Prints what token masks cost: to make, and as a part of decode steps.
void bench_masks(const ServedModel& model, int rounds, int output_tokens);

}  // namespace halfbyte
