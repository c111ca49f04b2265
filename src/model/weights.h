#pragma once

#include <optional>
#include <vector>

#include "model/layers/layers.h"

namespace halfbyte {

/// All of a model's layers, with what comes before and after them.
struct Weights {
    const Matrix* embedding = nullptr;
    std::vector<LayerWeights> layers;
    NormWeights final_norm;
    const Matrix* output_head = nullptr;
    Floats rope_frequencies;
    Floats pooling_frequencies;  // of the layers that have a RoPE of their own
    std::optional<MtpWeights> mtp;
};

/// Asks `source` for all but the MTP layer. `weight_table` is the list of what it asks for.
Weights collect_weights(const ModelConfig& config, WeightSource& source, const Shard& shard);

}  // namespace halfbyte
