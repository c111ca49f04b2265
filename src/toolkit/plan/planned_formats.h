#pragma once

#include "checkpoint/checkpoint.h"
#include "model/config.h"

namespace halfbyte::plan {

/// Makes the checkpoint look, to a dry run, as if it were quantized the way vendors do it: the
/// routed experts for a 4-bit format, and for FP8 attention and all the MLPs too.
void pretend_quantized(Checkpoint& checkpoint, const ModelConfig& config, WeightFormat format);

}  // namespace halfbyte::plan
