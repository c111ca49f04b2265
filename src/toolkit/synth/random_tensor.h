#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "checkpoint/safetensors.h"

namespace halfbyte {

/// A tensor to write, and how to draw it.
struct RandomTensor {
    enum class Content {
        repeated,
        values,  // BF16, F32 or FP8, as its type says
        fp4_codes,
        int4_codes,
        mxfp4_exponents,
        choices,  // I64, all different within a row
    };

    TensorInfo info;
    Content content = Content::repeated;
    double deviation = 0;  // of its values, or of the weights that its exponents scale
    double mean = 0;
    std::uint64_t word = 0;  // the bytes that are repeated, or the number of things to choose from
};

/// Of codes that are drawn evenly, before they are scaled.
double fp4_code_deviation();
double int4_code_deviation();

/// Hands over the tensor's bytes a piece at a time. They depend on its name, not on its neighbours.
void draw_tensor(const RandomTensor& tensor, std::uint64_t seed,
                 const std::function<void(std::span<const std::uint8_t>)>& take);

}  // namespace halfbyte
