#pragma once

#include "model/hf_config.h"
#include "model/layers/forward_context.h"

namespace halfbyte {

struct GroupedQueryWeights {
    Projection query;
    Projection key;
    Projection value;
    Floats query_norm;  // optional, with `key_norm`
    Floats key_norm;
    Projection output;
};

/// Leaves the biases and the heads' norms to the family.
void read_grouped_query_attention(const HfConfig& hf, ModelConfig& config);

GroupedQueryWeights grouped_query_weights(const ModelConfig& config, const Module& module);

void store_keys(ForwardContext& pass, const GroupedQueryWeights& weights, const LayerCache& cache);
void attend(ForwardContext& pass, const GroupedQueryWeights& weights, const LayerCache& cache);

}  // namespace halfbyte
