#include <algorithm>

#include "base/error.h"
#include "model/layers/layers.h"

namespace halfbyte {
namespace {

op::Mlp mlp_weights(const Module& module, int hidden_size, int width, Part part,
                    bool biased = false) {
    const Projection gate = module.projection("gate_proj", width, hidden_size, biased, part);
    const Projection up = module.projection("up_proj", width, hidden_size, biased, part);
    const Projection down = module.partial("down_proj", hidden_size, width, biased, part);
    return {gate.matrix, up.matrix, down.matrix, gate.bias, up.bias, down.bias};
}

void add_router_weights(const ModelConfig& config, const LayerConfig& layer, const Module& module,
                        FeedForwardWeights& weights) {
    const MoeConfig& moe = *config.moe;
    const Module router = module.child("gate", WeightRole::router);
    weights.router = module.projection("gate", moe.experts, config.hidden_size, moe.biased);
    if (layer.routes_by_token) {
        WeightSpec table = router.array_spec("tid2eid", {config.vocab_size, moe.top_k});
        table.choices = moe.experts;
        weights.experts_of_token = module.source().choices(table);
    } else if (moe.scoring != op::Scoring::softmax) {
        weights.router_bias = router.vector("e_score_correction_bias", moe.experts);
    }
    if (moe.gated_shared) {
        weights.shared_gate = module.projection("shared_expert_gate", 1, config.hidden_size);
    }
}

void add_experts(const ModelConfig& config, const Module& module, FeedForwardWeights& weights) {
    const MoeConfig& moe = *config.moe;
    const int hidden = config.hidden_size;
    const Shard& shard = module.shard();
    const int held = moe.experts / shard.experts().count;
    for (int expert = 0; expert < held; ++expert) {
        const std::string name = "experts." + std::to_string(shard.experts().index * held + expert);
        weights.experts.push_back(mlp_weights(module.child(name, WeightRole::routed_expert), hidden,
                                              moe.expert_width, shard.expert_width(), moe.biased));
    }
    if (moe.shared_width > 0) {
        weights.shared = mlp_weights(module.child("shared_experts", WeightRole::shared_expert),
                                     hidden, moe.shared_width, shard.mlp());
    }
}

/// Those of every attention group.
Ints gather_tokens(ForwardContext& pass) {
    if (!pass.x.all_tokens) {
        return pass.tokens;
    }
    pass.collectives.gather_groups(as_floats(pass.tokens), as_floats(pass.x.all_tokens));
    return pass.x.all_tokens;
}

/// Norms the rows of every attention group, and says what is left to do with them.
op::RouteAndFeed norm_for_mlps(ForwardContext& pass, const FeedForwardWeights& weights, int layer) {
    const Activations& x = pass.x;
    const op::Mlp& first = weights.experts.empty() ? *weights.shared : weights.experts.front();
    const bool gathers = x.all_normed.memory != x.normed.memory;
    pass.add_and_norm(weights.norm, gathers ? nullptr : first.gate);
    if (gathers) {
        pass.collectives.gather_groups(x.normed, x.all_normed);
    }

    const Part set = pass.collectives.shard().experts();
    op::RouteAndFeed rest = {.mlps = {.input = x.all_normed,
                                      .experts = weights.experts,
                                      .chosen = x.chosen_experts,
                                      .weights = x.expert_weights,
                                      .shared = weights.shared ? &*weights.shared : nullptr,
                                      .output = x.all_updates,
                                      .converted = pass.converted,
                                      .expert_set = set.index,
                                      .expert_sets = set.count,
                                      .feeds_norm = pass.collectives.sums_inside_ops(),
                                      .swiglu = pass.config.swiglu}};
    if (weights.shared_gate.matrix != nullptr) {
        rest.gate = {x.all_normed, weights.shared_gate.matrix, {}, x.shared_gate, pass.converted};
        rest.mlps.shared_gate = x.shared_gate;
    }
    if (!weights.experts.empty()) {
        const MoeConfig& moe = *pass.config.moe;
        rest.router = {x.all_normed, weights.router.matrix, weights.router.bias, x.router_logits,
                       pass.converted};
        rest.route = {.logits = x.router_logits,
                      .scoring = moe.scoring,
                      .bias = weights.router_bias,
                      .groups = moe.groups,
                      .top_groups = moe.top_groups,
                      .normalize = moe.normalize,
                      .scale = moe.scale,
                      .experts = x.chosen_experts,
                      .weights = x.expert_weights,
                      .load = x.expert_load ? x.expert_load.row_range(layer, 1) : Ints{},
                      .padding = pass.padding,
                      .table = weights.experts_of_token,
                      .tokens = weights.experts_of_token ? gather_tokens(pass) : Ints{}};
    }
    return rest;
}

}  // namespace

MoeConfig read_moe(const HfConfig& hf, const std::string& count_key, const std::string& width_key) {
    MoeConfig moe;
    moe.experts = hf.integer(count_key, 1, kMaxExperts);
    moe.top_k = hf.integer("num_experts_per_tok", 1, kMaxExperts);
    moe.expert_width = hf.width(width_key);
    moe.normalize = hf.flag("norm_topk_prob");
    hf.require(moe.top_k <= moe.experts, "num_experts_per_tok",
               fmt::format("is {}, but {} is only {}", moe.top_k, count_key, moe.experts));
    return moe;
}

void read_feed_forward(const HfConfig& hf, ModelConfig& config) {
    if (hf.text("hidden_act") != "swish") {
        hf.support_only("hidden_act", "silu");
    }
    if (hf.flag("mlp_bias")) {
        hf.unsupported("mlp_bias", "is true, but feed-forward biases are not supported");
    }
    const bool has_dense = !std::ranges::all_of(config.layers, &LayerConfig::has_experts);
    config.dense_width = has_dense ? hf.width("intermediate_size")
                                   : hf.integer("intermediate_size", 0, kMaxWidth, 0);
}

FeedForwardWeights feed_forward_weights(const ModelConfig& config, const LayerConfig& layer,
                                        const Module& module) {
    FeedForwardWeights weights = {
        .norm = layer_norm_weights(config, layer, module, "post_attention_layernorm", "hc_ffn")};
    if (layer.has_experts) {
        const Module moe = module.child("mlp", WeightRole::router);
        add_router_weights(config, layer, moe, weights);
        add_experts(config, moe, weights);
    } else {
        weights.shared = mlp_weights(module.child("mlp", WeightRole::dense_mlp), config.hidden_size,
                                     config.dense_width, module.shard().mlp());
    }
    return weights;
}

void route(ForwardContext& pass, const FeedForwardWeights& weights, int layer) {
    const op::RouteAndFeed rest = norm_for_mlps(pass, weights, layer);
    if (!weights.experts.empty()) {
        pass.backend.run(rest.router);
        pass.backend.run(rest.route);
    }
    if (rest.gate.matrix != nullptr) {
        pass.backend.run(rest.gate);
    }
}

void feed_forward(ForwardContext& pass, const FeedForwardWeights& weights, int layer) {
    const op::RouteAndFeed rest = norm_for_mlps(pass, weights, layer);
    if (weights.experts.empty()) {
        pass.backend.run(rest.mlps);
    } else {
        pass.backend.run(rest);
    }
    pass.pending = ForwardContext::Pending::feed_forward;
}

}  // namespace halfbyte
