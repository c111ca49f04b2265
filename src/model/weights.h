#pragma once

#include <optional>
#include <vector>

#include "model/layers/layers.h"

namespace halfbyte {

/// All of a model's layers, with what comes before and after them.
struct Weights {
    const Matrix* embedding = nullptr;
    std::vector<LayerWeights> layers;
    Floats final_norm;
    const Matrix* output_head = nullptr;
    Floats rope_frequencies;  // not stored: the loader adds them from the config
    std::optional<MtpWeights> mtp;
};

/// Asks `source` for all but the MTP layer. `weight_table` is the list of what it asks for.
Weights collect_weights(const ModelConfig& config, WeightSource& source, const Shard& shard);

}  // namespace halfbyte
