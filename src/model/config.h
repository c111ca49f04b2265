#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/rope.h"
#include "device/ops.h"

namespace halfbyte {

/// Multi-head latent attention.
struct LatentConfig {
    int q_rank = 0;  // 0: one q_proj instead of q_a_proj and q_b_proj
    int kv_rank = 0;
    int plain_width = 0;  // qk_nope_head_dim
    int value_width = 0;
};

struct GroupedQueryConfig {
    int kv_heads = 0;
    int head_width = 0;
    bool head_norms = false;  // q_norm and k_norm
    bool gated = false;       // q_proj gives each head's query, and then a gate for its output
    bool sinks = false;
};

/// DeepSeek-V4's attention. One vector is a token's key and value for all heads.
struct CompressedConfig {
    int q_rank = 0;
    int head_width = 0;
    int output_groups = 0;
    int output_rank = 0;  // of each group
    Rope pooling_rope;    // of the layers that pool
};

/// Linear attention by the gated delta rule.
struct DeltaConfig {
    /// KDA's decay is for each column of a key, and that and its output gate have a low rank.
    enum class Variant { gated_delta_net, kda };

    Variant variant = Variant::gated_delta_net;
    int key_heads = 0;
    int value_heads = 0;
    int key_width = 0;
    int value_width = 0;
    int taps = 0;
    float floor = 0;  // as in `op::DeltaRule`

    int all_keys() const { return key_heads * key_width; }
    int all_values() const { return value_heads * value_width; }
    int decays() const { return variant == Variant::kda ? all_keys() : value_heads; }
};

/// Hyper-connections.
struct StreamsConfig {
    int count = 0;
    int rounds = 0;
    float epsilon = 0;
    bool learned_end = false;  // or else the streams end in their mean
};

struct IndexerConfig {
    int heads = 0;
    int head_width = 0;
    int top_k = 0;  // keys, or entries if the layer pools them
    RopePairing pairing = RopePairing::adjacent;
    bool shared_by_draft_steps = false;  // later ones keep the keys that the first selected
};

struct MoeConfig {
    int experts = 0;
    int top_k = 0;
    int expert_width = 0;
    int shared_width = 0;                        // 0: no shared expert
    op::Scoring scoring = op::Scoring::sigmoid;  // all but a softmax have a bias for the choice
    int groups = 1;
    int top_groups = 1;
    bool normalize = true;
    float scale = 1;
    bool biased = false;  // the router and the experts' matrices
    bool gated_shared = false;
};

/// Granite's. The residual stream is held divided by `residual`, so that a layer's update is added
/// as it is; a norm undoes any such factor, once its epsilon is scaled to match.
struct Multipliers {
    double embedding = 1;
    double residual = 1;
    double logits = 1;
};

enum class AttentionKind { grouped_query, latent, compressed, delta_rule };

struct LayerConfig {
    AttentionKind attention = AttentionKind::grouped_query;
    int window = 0;            // if not 0, only so many of the last tokens are kept as they are
    int pool = 0;              // if not 0, so many tokens are pooled into one entry
    bool has_indexer = false;  // without one, sparse latent attention reuses the last selection
    bool has_experts = false;
    bool routes_by_token = false;
    bool has_streams = false;
};

/// Where a family's checkpoints depart from the usual names of tensors.
struct TensorNames {
    using Renaming = std::pair<std::string_view, std::string_view>;

    std::string_view root = "model.";  // of the embeddings, the layers and the final norm
    std::string_view output_head = "lm_head";
    std::string_view mtp_layers;        // before their number, unless they follow the other layers
    std::string_view mtp_inputs;        // of its norms and projection, unless they are in its layer
    std::span<const Renaming> renamed;  // the usual name of a part, and the family's

    std::string_view of(std::string_view usual) const;
};

/// Every supported architecture, as a choice among the same parts.
struct ModelConfig {
    std::string model_type;
    int vocab_size = 0;
    int hidden_size = 0;
    int dense_width = 0;  // intermediate_size
    int heads = 0;
    int max_positions = 0;   // the longest context that the model and its RoPE scaling allow
    int sliding_window = 0;  // supported only if it spans that context, and so hides nothing
    float norm_epsilon = 0;
    float norm_offset = 0;  // is added to the norms' weights
    op::Swiglu swiglu;
    bool tied_embeddings = false;
    bool has_image_tower = false;  // which is not loaded
    Multipliers multipliers;
    TensorNames names;

    float attention_scale = 0;  // multiplies q.k; includes YaRN's correction where there is one
    bool input_bias = false;    // on q, k and v, or on q_a_proj and kv_a_proj_with_mqa
    bool output_bias = false;   // on o_proj
    Rope rope;

    // The settings of each kind that some layer has.
    std::optional<LatentConfig> latent;
    std::optional<GroupedQueryConfig> grouped_query;
    std::optional<CompressedConfig> compressed;
    std::optional<DeltaConfig> delta;
    std::optional<StreamsConfig> streams;
    std::optional<IndexerConfig> indexer;
    std::optional<MoeConfig> moe;

    std::vector<LayerConfig> layers;
    int mtp_layers = 0;  // if the checkpoint kept them
    LayerConfig mtp_layer;

    int layer_count() const { return static_cast<int>(layers.size()); }
    float embedding_scale() const { return multipliers.embedding / multipliers.residual; }
    float residual_epsilon() const {
        return norm_epsilon / (multipliers.residual * multipliers.residual);
    }
};

/// Lies in a folder that `halfbyte quantize` has not finished, which has no config.json yet.
inline constexpr const char* kQuantizeJournalFile = "quantize-progress.json";

/// Reads and checks a config.json. Whatever would change results and is not supported is refused.
ModelConfig read_model_config(const std::filesystem::path& file);

struct CheckedModelConfig {
    std::optional<ModelConfig> config;  // set if its sizes make sense, supported or not
    std::vector<std::string> problems;
};

/// Like `read_model_config`, but gives every problem instead of failing.
CheckedModelConfig check_model_config(const std::filesystem::path& file);

}  // namespace halfbyte
