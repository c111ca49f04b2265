#include <cmath>

#include "base/error.h"
#include "model/layers/layers.h"

namespace halfbyte {
namespace {

/// Of each head of q_proj's output.
int query_stride(const GroupedQueryConfig& attention) {
    return attention.head_width * (attention.gated ? 2 : 1);
}

}  // namespace

void read_grouped_query_heads(const HfConfig& hf, ModelConfig& config) {
    GroupedQueryConfig& attention = config.grouped_query.emplace();
    attention.kv_heads = hf.integer("num_key_value_heads", 1, kMaxHeads, config.heads);
    hf.require(config.heads % attention.kv_heads == 0, "num_key_value_heads",
               fmt::format("is {}, which does not divide num_attention_heads, {}",
                           attention.kv_heads, config.heads));
    attention.head_width = hf.width("head_dim", kMaxHeadWidth, config.hidden_size / config.heads);
    hf.require(attention.head_width > 0 && attention.head_width <= kMaxHeadWidth,
               "num_attention_heads",
               fmt::format("is {}, which makes heads {} wide", config.heads, attention.head_width));
    config.attention_scale = 1 / std::sqrt(attention.head_width);
}

void read_grouped_query_attention(const HfConfig& hf, ModelConfig& config) {
    read_grouped_query_heads(hf, config);
    read_rope(hf, config.grouped_query->head_width, config);
}

GroupedQueryWeights grouped_query_weights(const ModelConfig& config, const LayerConfig& layer,
                                          const Module& module) {
    const GroupedQueryConfig& attention = *config.grouped_query;
    const int hidden = config.hidden_size;
    const int query_rows = config.heads * attention.head_width;
    const int kv_rows = attention.kv_heads * attention.head_width;
    const Part heads = module.shard().attention();
    const Part kv_heads = module.shard().kv_heads(attention.kv_heads);

    GroupedQueryWeights weights = {.window = layer.window};
    weights.query = module.projection("q_proj", config.heads * query_stride(attention), hidden,
                                      config.input_bias, heads);
    weights.key = module.projection("k_proj", kv_rows, hidden, config.input_bias, kv_heads);
    weights.value = module.projection("v_proj", kv_rows, hidden, config.input_bias, kv_heads);
    if (attention.head_norms) {
        weights.query_norm = module.norm("q_norm", attention.head_width);
        weights.key_norm = module.norm("k_norm", attention.head_width);
    }
    if (attention.sinks) {
        weights.sinks = module.as(WeightRole::bias).vector("sinks", config.heads, heads);
    }
    weights.output = module.partial("o_proj", hidden, query_rows, config.output_bias, heads);
    return weights;
}

void prepare(ForwardContext& pass, const GroupedQueryWeights& weights, const LayerCache& cache,
             Prepared wanted) {
    const ModelConfig& config = pass.config;
    const Activations& x = pass.x;
    const int kv_heads = config.grouped_query->kv_heads;
    const int width = config.grouped_query->head_width;
    const Floats query = x.query.first_rows(wanted.query_rows);
    const auto norm_and_turn = [&](const Floats& heads, const Floats& weight, const Cache& to) {
        return op::HeadSteps{.values = heads,
                             .weight = weight,
                             .epsilon = config.norm_epsilon,
                             .turned = config.rope.width(),
                             .pairing = config.rope.pairing,
                             .cache = to};
    };

    pass.enqueue(op::Linears{{pass.linear(x.normed, weights.key, x.key),
                              pass.linear(x.normed, weights.value, x.value),
                              pass.linear(x.normed, weights.query, query)}});
    pass.enqueue(op::FinishHeads{
        pass.batch_in(cache.window),
        x.angles,
        {norm_and_turn(x.key.split_heads(kv_heads), weights.key_norm, cache.keys[0]),
         {.values = x.value.split_heads(kv_heads), .cache = cache.values},
         norm_and_turn(query.split_heads(config.heads).columns(0, width), weights.query_norm,
                       {})}});
}

void attend(ForwardContext& pass, const GroupedQueryWeights& weights, const LayerCache& cache) {
    const ModelConfig& config = pass.config;
    const Activations& x = pass.x;
    const int width = config.grouped_query->head_width;
    const Floats queries = x.query.split_heads(config.heads);
    const Floats attended = x.attended.split_heads(config.heads);

    pass.enqueue(op::Attend{.batch = pass.batch_in(cache.window),
                            .queries = queries.columns(0, width),
                            .keys = cache.keys,
                            .values = cache.values,
                            .scale = config.attention_scale,
                            .output = attended,
                            .window = weights.window,
                            .sinks = weights.sinks});
    if (config.grouped_query->gated) {
        pass.enqueue(op::Gate{
            .input = attended, .gates = queries.columns(width, width), .output = attended});
    }
    pass.project(x.attended, weights.output, x.update);
    pass.pending = ForwardContext::Pending::attention;
}

}  // namespace halfbyte
