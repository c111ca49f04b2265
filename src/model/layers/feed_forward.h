#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/hf_config.h"
#include "model/layers/forward_context.h"

namespace halfbyte {

/// A mixture of experts, or a dense MLP.
struct FeedForwardWeights {
    Floats norm;
    Projection router;
    Floats router_bias;
    std::vector<op::Mlp> experts;
    std::optional<op::Mlp> shared;  // the shared expert, or all of a dense layer
};

/// The settings that every family's experts have, under that family's keys.
MoeConfig read_moe(const HfConfig& hf, const std::string& count_key,
                   const std::string& width_key = "moe_intermediate_size");

/// Comes after the family has said which layers have experts.
void read_feed_forward(const HfConfig& hf, ModelConfig& config);

/// `module` is the whole layer's.
FeedForwardWeights feed_forward_weights(const ModelConfig& config, const LayerConfig& layer,
                                        const Module& module);

/// Norms the rows of every attention group, and chooses their experts if the layer has any.
void route(ForwardContext& pass, const FeedForwardWeights& weights, int layer);

void run_mlps(ForwardContext& pass, const FeedForwardWeights& weights);

}  // namespace halfbyte
