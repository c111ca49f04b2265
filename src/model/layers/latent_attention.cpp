#include <cmath>

#include "model/layers/layers.h"

namespace halfbyte {

void read_latent_attention(const HfConfig& hf, ModelConfig& config) {
    LatentConfig& latent = config.latent.emplace();
    latent.q_rank = hf.has("q_lora_rank") ? hf.width("q_lora_rank") : 0;
    latent.kv_rank = hf.width("kv_lora_rank");
    latent.plain_width = hf.width("qk_nope_head_dim", kMaxHeadWidth);
    latent.value_width = hf.width("v_head_dim", kMaxHeadWidth);

    const int rope_width = hf.width("qk_rope_head_dim", kMaxHeadWidth);
    config.rope.pairing = hf.flag("rope_interleave") ? RopePairing::adjacent : RopePairing::halves;
    const double correction = read_rope(hf, rope_width, config);
    config.attention_scale = correction / std::sqrt(latent.plain_width + rope_width);
    config.input_bias = config.output_bias = hf.flag("attention_bias");
}

LatentWeights latent_weights(const ModelConfig& config, const LayerConfig& layer,
                             const Module& module) {
    const LatentConfig& latent = *config.latent;
    const int hidden = config.hidden_size;
    const int query_rows = config.heads * (latent.plain_width + config.rope.width());
    const Part heads = module.shard().attention();

    LatentWeights weights;
    if (latent.q_rank > 0) {
        weights.query_down =
            module.projection("q_a_proj", latent.q_rank, hidden, config.input_bias);
        weights.query_norm = module.norm("q_a_layernorm", latent.q_rank);
        weights.query = module.projection("q_b_proj", query_rows, latent.q_rank, false, heads);
    } else {
        weights.query = module.projection("q_proj", query_rows, hidden, false, heads);
    }
    weights.key = module.projection("kv_a_proj_with_mqa", latent.kv_rank + config.rope.width(),
                                    hidden, config.input_bias);
    weights.kv_norm = module.norm("kv_a_layernorm", latent.kv_rank);
    weights.absorbed = module.absorbed("kv_b_proj", config.heads, latent);
    if (layer.has_indexer) {
        weights.indexer = indexer_weights(config, module.child("indexer", WeightRole::indexer));
    }
    weights.output = module.partial("o_proj", hidden, config.heads * latent.value_width,
                                    config.output_bias, heads);
    return weights;
}

void store_keys(ForwardContext& pass, const LatentWeights& weights, const LayerCache& cache) {
    const ModelConfig& config = pass.config;
    const Activations& x = pass.x;
    const LatentConfig& shape = *config.latent;
    const int rope_width = config.rope.width();

    const Floats latent = x.key.columns(0, shape.kv_rank);
    const Floats rope_key = x.key.columns(shape.kv_rank, rope_width);
    pass.project(x.normed, weights.key, x.key);
    // The model's epsilon, as in vLLM, SGLang and its own code; transformers fixes it at 1e-6.
    pass.norm(latent, weights.kv_norm, config.norm_epsilon);
    pass.rotate(rope_key, config.rope.pairing);
    pass.enqueue(op::Store{pass.batch, latent, cache.keys[0]});
    pass.enqueue(op::Store{pass.batch, rope_key, cache.keys[1]});

    if (weights.indexer) {
        store_index_keys(pass, *weights.indexer, cache.index_keys);
    }
}

void attend(ForwardContext& pass, const LatentWeights& weights, const LayerCache& cache,
            const Batch* selected_by) {
    const ModelConfig& config = pass.config;
    const Activations& x = pass.x;
    const LatentConfig& shape = *config.latent;
    const int rope_width = config.rope.width();

    if (shape.q_rank > 0) {
        pass.project(x.normed, weights.query_down, x.query_latent);
        pass.norm(x.query_latent, weights.query_norm, config.norm_epsilon);
    }
    pass.project(shape.q_rank > 0 ? x.query_latent : x.normed, weights.query, x.query);

    // A layer without an indexer keeps the selection of the last layer that had one.
    if (weights.indexer && selected_by == nullptr) {
        select_keys(pass, *weights.indexer, cache.index_keys);
    }

    // Queries move into the latent's space, so keys and values are never expanded.
    const Floats queries = x.query.split_heads(config.heads);
    const Floats absorbed = x.absorbed_query.split_heads(config.heads);
    pass.enqueue(op::HeadLinear{queries.columns(0, shape.plain_width),
                                weights.absorbed.query_to_latent,
                                absorbed.columns(0, shape.kv_rank)});
    pass.enqueue(op::Rotate{queries.columns(shape.plain_width, rope_width), x.angles,
                            config.rope.pairing, absorbed.columns(shape.kv_rank, rope_width)});

    const Floats attended_latent = x.attended_latent.split_heads(config.heads);
    pass.enqueue(op::Attend{.batch = selected_by != nullptr ? *selected_by : pass.batch,
                            .queries = absorbed,
                            .keys = cache.keys,
                            .values = cache.values,
                            .selected = x.selected_keys,
                            .scale = config.attention_scale,
                            .output = attended_latent});
    pass.enqueue(op::HeadLinear{attended_latent, weights.absorbed.latent_to_value,
                                x.attended.split_heads(config.heads)});
    pass.project(x.attended, weights.output, x.update);
    pass.pending = ForwardContext::Pending::attention;
}

}  // namespace halfbyte
