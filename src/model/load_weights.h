#pragma once

#include "checkpoint/checkpoint.h"
#include "model/weights.h"
#include "ops/backend.h"

namespace halfbyte {

/// `WeightSource::absorbed`, from a checkpoint.
AbsorbedWeights load_absorbed(const Checkpoint& checkpoint, const WeightSpec& spec, int heads,
                              int key_rows, Backend& backend);

/// Moves a checkpoint's weights onto a device, having first checked that all are there and fit.
Weights load_weights(const ModelConfig& config, const Checkpoint& checkpoint, Backend& backend,
                     bool with_mtp = false);

/// Some exports drop the layer that their config names.
bool has_mtp_layer(const ModelConfig& config, const Checkpoint& checkpoint);

}  // namespace halfbyte
