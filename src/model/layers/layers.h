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
    Floats sinks;  // optional
    Projection output;
    int window = 0;
};

/// Leaves the RoPE, the biases and the heads' norms to the family.
void read_grouped_query_heads(const HfConfig& hf, ModelConfig& config);

/// The same, with a RoPE over all of each head.
void read_grouped_query_attention(const HfConfig& hf, ModelConfig& config);
GroupedQueryWeights grouped_query_weights(const ModelConfig& config, const LayerConfig& layer,
                                          const Module& module);

void prepare(ForwardContext& pass, const GroupedQueryWeights& weights, const LayerCache& cache,
             Prepared wanted);
void attend(ForwardContext& pass, const GroupedQueryWeights& weights, const LayerCache& cache);

/// Linear attention by the gated delta rule.
struct DeltaWeights {
    struct Convolved {
        Projection projection;
        Floats taps;
    };

    Convolved query;
    Convolved key;
    Convolved value;
    Projection strengths;
    Projection decay_down;  // absent, with `gate_down`, if these two have no low-rank stage
    Projection decays;
    Floats decay_bias;
    Floats log_rates;
    Projection gate_down;
    Projection gates;
    Floats norm;
    Projection output;
};

/// Makes those layers linear that `layer_types` says, or else all but one in `full_interval`.
void add_delta_layers(const HfConfig& hf, ModelConfig& config, const DeltaConfig& delta,
                      int full_interval);
DeltaWeights delta_weights(const ModelConfig& config, const Module& module);

/// Every row passes through the state, so this does all but the output's projection.
void prepare(ForwardContext& pass, const DeltaWeights& weights, const LayerCache& cache,
             Prepared wanted);
void attend(ForwardContext& pass, const DeltaWeights& weights, const LayerCache& cache);

/// The indexer of DeepSeek sparse attention, which selects the keys that latent attention reads.
struct IndexerWeights {
    Projection query;
    Projection key;
    Floats key_norm;
    Floats key_norm_bias;
    Projection head_weights;

    // If it pools its keys.
    Projection pool_gate;
    Floats pool_bias;
};

/// The sizes that every kind of indexer has.
IndexerConfig read_indexer_sizes(const HfConfig& hf);

/// Gives every layer an indexer, which rotates its keys in this pairing.
void read_indexer(const HfConfig& hf, ModelConfig& config, RopePairing pairing);
IndexerWeights indexer_weights(const ModelConfig& config, int pool, const Module& module);

/// The steps from `x.index_key` to the cache.
op::HeadSteps index_key_steps(const ForwardContext& pass, const IndexerWeights& weights,
                              const Cache& keys);

/// Instead of those steps: pools `x.index_key`, and caches the entries that the rows finish.
void pool_index_keys(ForwardContext& pass, const IndexerWeights& weights, const LayerCache& cache);

/// From `x.index_query` and `x.index_weights`. Entries' queries must have been rotated already.
void select_keys(ForwardContext& pass, const Cache& keys);
void select_entries(ForwardContext& pass, const Cache& entries, int pool);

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
    int pool = 0;  // of the indexer, its own or an earlier layer's
};

void read_latent_attention(const HfConfig& hf, ModelConfig& config);
LatentWeights latent_weights(const ModelConfig& config, const LayerConfig& layer,
                             const Module& module);

void prepare(ForwardContext& pass, const LatentWeights& weights, const LayerCache& cache,
             Prepared wanted);

/// With `selected_by`, a row reads the keys that were selected for the same row of that batch.
void attend(ForwardContext& pass, const LatentWeights& weights, const LayerCache& cache,
            const Batch* selected_by = nullptr);

/// Attention over a window of tokens and, in most layers, over pooled entries for all the rest.
struct CompressedWeights {
    struct Compressor {
        Projection values;
        Projection gates;
        Floats bias;
        Floats norm;
    };

    struct Indexer {
        Projection query;
        Projection head_weights;
        Compressor compressor;
    };

    LayerConfig layer;
    Projection query_down;
    Floats query_norm;
    Projection query;
    Floats ones;  // the weights of the heads' norm
    Projection key;
    Floats kv_norm;
    Floats sinks;
    std::optional<Compressor> compressor;
    std::optional<Indexer> indexer;
    std::vector<const Matrix*> output_groups;
    Projection output;
};

CompressedWeights compressed_weights(const ModelConfig& config, const LayerConfig& layer,
                                     const Module& module);

void prepare(ForwardContext& pass, const CompressedWeights& weights, const LayerCache& cache,
             Prepared wanted);
void attend(ForwardContext& pass, const CompressedWeights& weights, const LayerCache& cache);

/// Gives every layer hyper-connections.
void read_streams(const HfConfig& hf, ModelConfig& config, bool learned_end);

/// Before a layer's attention or feed-forward, whose hyper-connection's names start with `streams`.
NormWeights layer_norm_weights(const ModelConfig& config, const LayerConfig& layer,
                               const Module& module, std::string_view norm,
                               std::string_view streams);

/// Before the output head.
NormWeights final_norm_weights(const ModelConfig& config, const Module& module,
                               std::string_view norm, bool has_streams);

/// A mixture of experts, or a dense MLP.
struct FeedForwardWeights {
    NormWeights norm;
    Projection router;
    Floats router_bias;
    Ints experts_of_token;  // optional
    Projection shared_gate;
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
    NormWeights attention_norm;
    std::variant<LatentWeights, GroupedQueryWeights, CompressedWeights, DeltaWeights> attention;
    FeedForwardWeights feed_forward;
};

/// MTP layers are numbered after the others.
std::string layer_prefix(const ModelConfig& config, int index);
Module layer_module(const ModelConfig& config, WeightSource& source, const Shard& shard, int index);
LayerWeights layer_weights(const ModelConfig& config, const LayerConfig& layer,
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

    // Instead of that, if the state is several streams.
    Projection embedding_projection;
    Projection stream_projection;

    LayerWeights layer;
    NormWeights final_norm;
};

/// A checkpoint has this if it has the layer.
std::string first_mtp_tensor(const ModelConfig& config);

/// Where a pass leaves the states from which the MTP layer goes on.
Floats mtp_states(const ModelOnDevice& model);

MtpWeights collect_mtp_weights(const ModelConfig& config, int mtp_layer, WeightSource& source,
                               const Shard& shard);

/// Fills the batch's slots of the layer's cache, which needs little of the layer.
void store_mtp_entries(const ModelOnDevice& model, const ForwardInputs& inputs,
                       const Floats& previous);

/// Runs the layer, and returns each row's state after its final norm. With `selected_by`, a row
/// stores nothing, and reads the keys that the same row of that batch selected.
Floats forward_mtp(const ModelOnDevice& model, const ForwardInputs& inputs, const Floats& previous,
                   const Batch* selected_by);

}  // namespace halfbyte
