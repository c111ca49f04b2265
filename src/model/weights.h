#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "device/ops.h"
#include "model/weight_table.h"

namespace halfbyte {

struct Projection {
    const Matrix* matrix = nullptr;
    Floats bias;  // optional
};

/// kv_b_proj cut into heads, in the form that attention over the latent itself needs.
struct AbsorbedWeights {
    std::vector<const Matrix*> query_to_latent;  // the key rows, transposed
    std::vector<const Matrix*> latent_to_value;
};

struct IndexerWeights {
    Projection query;
    Projection key;
    Floats key_norm;
    Floats key_norm_bias;
    Projection head_weights;
};

struct LatentWeights {
    Projection query_down;  // absent, with `query_norm`, if the query has no low-rank stage
    Floats query_norm;
    Projection query;
    Projection kv_down;
    Floats kv_norm;
    AbsorbedWeights absorbed;
    std::optional<IndexerWeights> indexer;
    Projection output;
};

struct GroupedQueryWeights {
    Projection query;
    Projection key;
    Projection value;
    Floats query_norm;  // optional, with `key_norm`
    Floats key_norm;
    Projection output;
};

struct FeedForwardWeights {
    Projection router;
    Floats router_bias;
    std::vector<op::Mlp> experts;
    std::optional<op::Mlp> shared;  // the shared expert, or all of a dense layer
};

struct LayerWeights {
    int index = 0;
    Floats attention_norm;
    std::variant<LatentWeights, GroupedQueryWeights> attention;
    Floats feed_forward_norm;
    FeedForwardWeights feed_forward;
};

struct MtpWeights {
    Floats embedding_norm;
    Floats hidden_norm;
    const Matrix* joint_projection = nullptr;
    LayerWeights layer;
    Floats final_norm;
};

struct Weights {
    const Matrix* embedding = nullptr;
    std::vector<LayerWeights> layers;
    Floats final_norm;
    const Matrix* output_head = nullptr;
    Floats rope_frequencies;  // not stored: the loader adds them from the config
    std::optional<MtpWeights> mtp;
};

/// Supplies weights by name. One source loads them; another only lists what is asked for.
class WeightSource {
public:
    virtual ~WeightSource() = default;

    virtual const Matrix* matrix(const WeightSpec& spec) = 0;
    virtual Floats vector(const WeightSpec& spec) = 0;

    /// Each of `heads` has `key_rows` rows and then its value rows.
    virtual AbsorbedWeights absorbed(const WeightSpec& spec, int heads, int key_rows) = 0;
};

Weights collect_weights(const ModelConfig& config, WeightSource& source, const Shard& shard = {});
MtpWeights collect_mtp_weights(const ModelConfig& config, int mtp_layer, WeightSource& source,
                               const Shard& shard = {});

}  // namespace halfbyte
