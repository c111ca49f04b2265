#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/stored_matrix.h"
#include "checkpoint/safetensors.h"
#include "model/weight_table.h"

namespace halfbyte {

/// A tensor to write, and how to draw it.
struct RandomTensor {
    enum class Content { zeros, bf16_ones, bf16_values, mxfp4_codes, mxfp4_exponents };

    TensorInfo info;
    Content content = Content::zeros;
    double deviation = 0;  // of the weights that it stands for
};

/// The tensors that hold one weight, scaled so that activations stay near 1 in every layer.
/// `format` is that of a matrix: MXFP4 or BF16.
std::vector<RandomTensor> plan_tensors(const WeightSpec& spec, WeightFormat format);

/// Hands over the tensor's bytes a piece at a time. They depend on its name, not on its neighbours.
void draw_tensor(const RandomTensor& tensor, std::uint64_t seed,
                 const std::function<void(std::span<const std::uint8_t>)>& take);

}  // namespace halfbyte
