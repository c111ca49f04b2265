#pragma once

#include <optional>

#include "checkpoint/checkpoint.h"
#include "model/config.h"

namespace halfbyte {

struct LoadQuantization {
    /// MXFP4 quantizes what `halfbyte quantize` does by default. FP8 and NVFP4 only state how the
    /// checkpoint is stored, as they do in SGLang's recipes.
    std::optional<WeightFormat> format;

    /// int8 or MXFP4, for the large matrices that would otherwise stay unquantized.
    std::optional<WeightFormat> dense;
};

/// Makes `checkpoint` quantize its matrices as they are loaded, and logs what that saves.
void quantize_at_load(Checkpoint& checkpoint, const ModelConfig& config,
                      const LoadQuantization& wanted);

}  // namespace halfbyte
