#pragma once

#include <string>
#include <vector>

#include "checkpoint/model_config.h"

namespace halfbyte {

enum class WeightRole {
    embedding,
    output_head,
    attention,
    indexer,
    dense_mlp,
    router,  // the gate and its selection bias
    routed_expert,
    shared_expert,
    mtp_projection,
    norm,
    bias,
};

struct WeightSpec {
    std::string name;  // of a matrix, its module ("lm_head"); of a vector, the tensor itself
    WeightRole role = WeightRole::norm;
    int rows = 0;
    int columns = 0;   // 0 for a vector of `rows` values
    bool mtp = false;  // belongs to an MTP layer
};

/// Every weight that a checkpoint with this config holds, its MTP layers' last.
std::vector<WeightSpec> weight_table(const ModelConfig& config);

}  // namespace halfbyte
