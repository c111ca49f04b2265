#pragma once

#include <span>
#include <vector>

#include "base/stored_matrix.h"
#include "checkpoint/quantization_config.h"
#include "model/weight_table.h"
#include "toolkit/synth/random_tensor.h"

namespace halfbyte {

/// The tensors that hold a model's weights, with the names, types and stacks that its makers
/// publish. They are scaled so that activations stay near 1 in every layer.
///
/// `formats` has one for each weight of `table`. Any that is not quantized is stored as BF16.
std::vector<RandomTensor> plan_tensors(const ModelConfig& config, std::span<const WeightSpec> table,
                                       std::span<const WeightFormat> formats,
                                       const QuantizationConfig& quantization);

}  // namespace halfbyte
