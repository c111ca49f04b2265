#pragma once

// Every kind of layer: its weights, how it reads its settings, and its ops. Each kind is defined in
// a file of its own in this folder.

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "model/hf_config.h"
#include "model/layers/forward_context.h"

namespace halfbyte {

struct ModelOnDevice;

/// What the first step of attention makes of a pass's rows.
struct Prepared {
    int query_rows = 0;  // the first so many go on to attend
    bool keys = true;    // are cached for all, and so the indexer runs
};

/// Attention in which groups of query heads share a head of keys and values.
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

void prepare(ForwardContext& pass, const GroupedQueryWeights& weights, const LayerCache& cache,
             Prepared wanted);
void attend(ForwardContext& pass, const GroupedQueryWeights& weights, const LayerCache& cache);

/// The indexer of DeepSeek sparse attention, which selects the keys that latent attention reads.
struct IndexerWeights {
    Projection query;
    Projection key;
    Floats key_norm;
    Floats key_norm_bias;
    Projection head_weights;
};

/// Gives every layer an indexer, which rotates its keys in this pairing.
void read_indexer(const HfConfig& hf, ModelConfig& config, RopePairing pairing);
IndexerWeights indexer_weights(const ModelConfig& config, const Module& module);

/// The steps from `x.index_key` to the cache.
op::HeadSteps index_key_steps(const ForwardContext& pass, const IndexerWeights& weights,
                              const Cache& keys);

/// From `x.index_query` and `x.index_weights`.
void select_keys(ForwardContext& pass, const Cache& keys);

/// Multi-head latent attention (MLA), which runs in absorbed form over the cached latent itself.
struct LatentWeights {
    Projection query_down;  // absent, with `query_norm`, if the query has no low-rank stage
    Floats query_norm;
    Projection query;
    Projection key;  // makes the latent and the RoPE key
    Floats kv_norm;
    AbsorbedWeights absorbed;
    std::optional<IndexerWeights> indexer;
    Projection output;
};

void read_latent_attention(const HfConfig& hf, ModelConfig& config);
LatentWeights latent_weights(const ModelConfig& config, const LayerConfig& layer,
                             const Module& module);

void prepare(ForwardContext& pass, const LatentWeights& weights, const LayerCache& cache,
             Prepared wanted);

/// With `selected_by`, a row reads the keys that were selected for the same row of that batch.
void attend(ForwardContext& pass, const LatentWeights& weights, const LayerCache& cache,
            const Batch* selected_by = nullptr);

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

/// The same, and then the MLPs.
void feed_forward(ForwardContext& pass, const FeedForwardWeights& weights, int layer);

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

/// Norms the rows, starts on their queries, and caches their keys, which is all that later tokens
/// need of the layer.
void prepare(ForwardContext& pass, const LayerWeights& layer, const LayerCache& cache,
             Prepared wanted);

void attend(ForwardContext& pass, const LayerWeights& layer, const LayerCache& cache);

/// The layer for multi-token prediction. Each of its rows has a token, and in `previous` the state
/// of the position before it.
struct MtpWeights {
    Floats embedding_norm;
    Floats hidden_norm;
    const Matrix* joint_projection = nullptr;
    LayerWeights layer;
    Floats final_norm;
};

MtpWeights collect_mtp_weights(const ModelConfig& config, int mtp_layer, WeightSource& source,
                               const Shard& shard);

/// Fills the batch's slots of the layer's cache, which needs little of the layer.
void store_mtp_entries(const ModelOnDevice& model, const Batch& batch, const Ints& tokens,
                       const Floats& previous);

/// Runs the layer, and returns each row's state after its final norm. With `selected_by`, a row
/// stores nothing, and reads the keys that the same row of that batch selected.
Floats forward_mtp(const ModelOnDevice& model, const Batch& batch, const Ints& tokens,
                   const Floats& previous, const GroupRows& groups, const Batch* selected_by);

}  // namespace halfbyte
