#pragma once

#include <variant>

#include "model/layers/feed_forward.h"
#include "model/layers/grouped_query_attention.h"
#include "model/layers/latent_attention.h"

namespace halfbyte {

/// One kind of attention, and then a feed-forward.
struct LayerWeights {
    int index = 0;
    Floats attention_norm;
    std::variant<LatentWeights, GroupedQueryWeights> attention;
    FeedForwardWeights feed_forward;
};

Module layer_module(WeightSource& source, const Shard& shard, int index);
LayerWeights layer_weights(const ModelConfig& config, const LayerConfig& layer, int index,
                           const Module& module);

/// Norms the rows and caches their keys, which is all that later tokens need of the layer.
void store_keys(ForwardContext& pass, const LayerWeights& layer, const LayerCache& cache);

void attend(ForwardContext& pass, const LayerWeights& layer, const LayerCache& cache);

}  // namespace halfbyte
