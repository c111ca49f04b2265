#include <cmath>

#include "model/layers/layers.h"

namespace halfbyte {
namespace {

constexpr int kMaxLatentWidth = 1 << 16;  // each head has a query of this width

Floats normed_query_latent(const ForwardContext& pass, const LatentWeights& weights) {
    return pass.as_input_of(pass.x.normed_query_latent, weights.query.matrix,
                            weights.indexer ? weights.indexer->query.matrix : nullptr);
}

/// The tokens of the selected entries, and those that are in none yet.
void list_tokens(ForwardContext& pass, int pool) {
    const Activations& x = pass.x;
    pass.enqueue(op::ListKeys{.batch = pass.batch,
                              .ratio = pool,
                              .selected = x.selected_keys,
                              .expands = true,
                              .recent = pass.batch,
                              .slots = x.listed_slots,
                              .counts = x.listed_counts});
}

}  // namespace

void read_latent_attention(const HfConfig& hf, ModelConfig& config) {
    LatentConfig& latent = config.latent.emplace();
    latent.q_rank = hf.has("q_lora_rank") ? hf.width("q_lora_rank") : 0;
    latent.kv_rank = hf.width("kv_lora_rank", kMaxLatentWidth);
    latent.plain_width = hf.width("qk_nope_head_dim", kMaxHeadWidth);
    latent.value_width = hf.width("v_head_dim", kMaxHeadWidth);

    const bool turns = hf.integer("qk_rope_head_dim", 0, kMaxHeadWidth) > 0;
    const int rope_width = turns ? hf.width("qk_rope_head_dim", kMaxHeadWidth) : 0;
    config.rope.pairing = hf.flag("rope_interleave") ? RopePairing::adjacent : RopePairing::halves;
    const double correction = read_rope(hf, rope_width, config);
    config.attention_scale = correction / std::sqrt(latent.plain_width + rope_width);
    config.input_bias = config.output_bias = hf.flag("attention_bias");

    for (LayerConfig& layer : config.layers) {
        layer.attention = AttentionKind::latent;
    }
    config.mtp_layer.attention = AttentionKind::latent;
}

LatentWeights latent_weights(const ModelConfig& config, const LayerConfig& layer,
                             const Module& module) {
    const LatentConfig& latent = *config.latent;
    const int hidden = config.hidden_size;
    const int query_rows = config.heads * (latent.plain_width + config.rope.width());
    const Part heads = module.shard().attention();

    LatentWeights weights = {.pool = layer.pool};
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
        weights.indexer =
            indexer_weights(config, layer.pool, module.child("indexer", WeightRole::indexer));
    }
    weights.output = module.partial("o_proj", hidden, config.heads * latent.value_width,
                                    config.output_bias, heads);
    return weights;
}

void prepare(ForwardContext& pass, const LatentWeights& weights, const LayerCache& cache,
             Prepared wanted) {
    const ModelConfig& config = pass.config;
    const Activations& x = pass.x;
    const LatentConfig& shape = *config.latent;
    const int rope_width = config.rope.width();
    const auto queried = [&](const Floats& rows) { return rows.first_rows(wanted.query_rows); };

    // The norms have the model's epsilon, as in vLLM, SGLang and its own code; transformers fixes
    // it at 1e-6.
    op::Linears products;
    std::array<op::HeadSteps, op::kMostParts> steps;
    if (shape.q_rank > 0) {
        products.parts[0] = pass.linear(x.normed, weights.query_down, queried(x.query_latent));
        steps[0] = {.values = queried(x.query_latent),
                    .weight = weights.query_norm,
                    .epsilon = config.norm_epsilon,
                    .normed = queried(normed_query_latent(pass, weights))};
    } else {
        products.parts[0] = pass.linear(x.normed, weights.query, queried(x.query));
    }
    if (wanted.keys) {
        products.parts[1] = pass.linear(x.normed, weights.key, x.key);
        steps[1] = {.values = x.key.columns(0, shape.kv_rank),
                    .weight = weights.kv_norm,
                    .epsilon = config.norm_epsilon,
                    .cache = cache.keys[0]};
    }
    if (wanted.keys && rope_width > 0) {
        steps[2] = {.values = x.key.columns(shape.kv_rank, rope_width),
                    .turned = rope_width,
                    .pairing = config.rope.pairing,
                    .cache = cache.keys[1]};
    }
    const IndexerWeights* indexer = weights.indexer && wanted.keys ? &*weights.indexer : nullptr;
    if (indexer != nullptr) {
        products.parts[2] = pass.linear(x.normed, indexer->key, x.index_key);
        products.parts[3] = pass.linear(x.normed, indexer->head_weights, queried(x.index_weights));
    }
    if (indexer != nullptr && weights.pool == 0) {
        steps[3] = index_key_steps(pass, *indexer, cache.index_keys);
    }
    pass.enqueue(products);
    pass.finish_heads(steps);
    if (indexer != nullptr && weights.pool > 0) {
        pool_index_keys(pass, *indexer, cache);
    }
}

void attend(ForwardContext& pass, const LatentWeights& weights, const LayerCache& cache,
            const Batch* selected_by) {
    const ModelConfig& config = pass.config;
    const Activations& x = pass.x;
    const LatentConfig& shape = *config.latent;
    const int rope_width = config.rope.width();

    // A layer without an indexer keeps the selection of the last layer that had one.
    const bool selects = weights.indexer && selected_by == nullptr;
    if (shape.q_rank > 0) {
        const Floats latent = normed_query_latent(pass, weights);
        pass.enqueue(op::Linears{
            {pass.linear(latent, weights.query, x.query),
             selects ? pass.linear(latent, weights.indexer->query, x.index_query) : op::Linear{}}});
    }
    const bool pools = weights.pool > 0;
    if (selects && pools) {
        select_entries(pass, cache.index_keys, weights.pool);
    } else if (selects) {
        select_keys(pass, cache.index_keys);
    }
    if (pools && selected_by == nullptr) {
        list_tokens(pass, weights.pool);
    }

    // Queries move into the latent's space, so keys and values are never expanded.
    const Floats queries = x.query.split_heads(config.heads);
    const Floats absorbed = x.absorbed_query.split_heads(config.heads);
    const Floats attended_latent = x.attended_latent.split_heads(config.heads);
    pass.enqueue(op::HeadLinear{queries.columns(0, shape.plain_width),
                                weights.absorbed.query_to_latent,
                                absorbed.columns(0, shape.kv_rank)});
    const op::Attend attention = {.batch = selected_by != nullptr ? *selected_by : pass.batch,
                                  .queries = absorbed,
                                  .keys = cache.keys,
                                  .values = cache.values,
                                  .selected = pools ? x.listed_slots : x.selected_keys,
                                  .scale = config.attention_scale,
                                  .output = attended_latent,
                                  .counts = x.listed_counts};
    if (rope_width == 0) {
        pass.enqueue(attention);
    } else {
        pass.enqueue(
            op::RotateAndAttend{{queries.columns(shape.plain_width, rope_width), x.angles,
                                 config.rope.pairing, absorbed.columns(shape.kv_rank, rope_width)},
                                attention});
    }

    const Floats attended = pass.as_input_of(x.attended, weights.output.matrix);
    pass.enqueue(op::HeadLinear{attended_latent, weights.absorbed.latent_to_value,
                                attended.split_heads(config.heads)});
    pass.project(attended, weights.output, x.update);
    pass.pending = ForwardContext::Pending::attention;
}

}  // namespace halfbyte
