#include <variant>

#include "base/error.h"
#include "model/layers/layers.h"

namespace halfbyte {
namespace {

template <class Weights>
const Matrix* first_matrix(const Weights& weights) {
    return weights.key.matrix;
}

const Matrix* first_matrix(const DeltaWeights& weights) {
    return weights.key.projection.matrix;
}

}  // namespace

std::string layer_prefix(const ModelConfig& config, int index) {
    const TensorNames& names = config.names;
    if (index >= config.layer_count() && !names.mtp_layers.empty()) {
        return fmt::format("{}{}.", names.mtp_layers, index - config.layer_count());
    }
    return fmt::format("{}layers.{}.", names.root, index);
}

Module layer_module(const ModelConfig& config, WeightSource& source, const Shard& shard,
                    int index) {
    return {config, source, shard, layer_prefix(config, index), index};
}

LayerWeights layer_weights(const ModelConfig& config, const LayerConfig& layer,
                           const Module& module) {
    LayerWeights weights = {.index = module.layer()};
    weights.attention_norm =
        layer_norm_weights(config, layer, module, "input_layernorm", "hc_attn");

    const Module attention = module.child("self_attn", WeightRole::attention);
    switch (layer.attention) {
        case AttentionKind::grouped_query:
            weights.attention = grouped_query_weights(config, layer, attention);
            break;
        case AttentionKind::latent:
            weights.attention = latent_weights(config, layer, attention);
            break;
        case AttentionKind::compressed:
            weights.attention = compressed_weights(config, layer, attention);
            break;
        case AttentionKind::delta_rule:
            weights.attention = delta_weights(config, module);
            break;
    }
    weights.feed_forward = feed_forward_weights(config, layer, module);
    return weights;
}

void prepare(ForwardContext& pass, const LayerWeights& layer, const LayerCache& cache,
             Prepared wanted) {
    std::visit(
        [&](const auto& kind) {
            pass.add_and_norm(layer.attention_norm, first_matrix(kind));
            prepare(pass, kind, cache, wanted);
        },
        layer.attention);
}

void attend(ForwardContext& pass, const LayerWeights& layer, const LayerCache& cache) {
    std::visit([&](const auto& kind) { attend(pass, kind, cache); }, layer.attention);
}

}  // namespace halfbyte
