#include <variant>

#include "model/layers/layers.h"

namespace halfbyte {

/// The only matrix directly under a layer is the MTP layer's, hence the role.
Module layer_module(WeightSource& source, const Shard& shard, int index) {
    return {source, shard, layer_prefix(index), WeightRole::mtp_projection};
}

LayerWeights layer_weights(const ModelConfig& config, const LayerConfig& layer, int index,
                           const Module& module) {
    LayerWeights weights = {.index = index};
    weights.attention_norm = module.norm("input_layernorm", config.hidden_size);

    const Module attention = module.child("self_attn", WeightRole::attention);
    if (config.latent) {
        weights.attention = latent_weights(config, layer, attention);
    } else {
        weights.attention = grouped_query_weights(config, attention);
    }
    weights.feed_forward = feed_forward_weights(config, layer, module);
    return weights;
}

void prepare(ForwardContext& pass, const LayerWeights& layer, const LayerCache& cache,
             Prepared wanted) {
    std::visit(
        [&](const auto& kind) {
            pass.add_and_norm(layer.attention_norm, kind.key.matrix);
            prepare(pass, kind, cache, wanted);
        },
        layer.attention);
}

void attend(ForwardContext& pass, const LayerWeights& layer, const LayerCache& cache) {
    std::visit([&](const auto& kind) { attend(pass, kind, cache); }, layer.attention);
}

}  // namespace halfbyte
