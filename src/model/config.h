#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/rope.h"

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
};

struct IndexerConfig {
    int heads = 0;
    int head_width = 0;
    int top_k = 0;
    RopePairing pairing = RopePairing::adjacent;
    bool shared_by_draft_steps = false;  // later ones keep the keys that the first selected
};

enum class RouterScoring { sigmoid_with_bias, softmax };

struct MoeConfig {
    int experts = 0;
    int top_k = 0;
    int expert_width = 0;
    int shared_width = 0;  // 0: no shared expert
    RouterScoring scoring = RouterScoring::sigmoid_with_bias;
    int groups = 1;
    int top_groups = 1;
    bool normalize = true;
    float scale = 1;

    // Names in the checkpoint: under a layer, and under that module.
    std::string_view module = "mlp";
    std::string_view router = "gate";
};

/// Granite's. The residual stream is held divided by `residual`, so that a layer's update is added
/// as it is; a norm undoes any such factor, once its epsilon is scaled to match.
struct Multipliers {
    double embedding = 1;
    double residual = 1;
    double logits = 1;
};

struct LayerConfig {
    bool has_indexer = false;  // without one, a sparse model reuses the last layer's selection
    bool has_experts = false;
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
    bool tied_embeddings = false;
    Multipliers multipliers;

    float attention_scale = 0;  // multiplies q.k; includes YaRN's correction where there is one
    bool input_bias = false;    // on q, k and v, or on q_a_proj and kv_a_proj_with_mqa
    bool output_bias = false;   // on o_proj
    Rope rope;

    // Exactly one of these two is set.
    std::optional<LatentConfig> latent;
    std::optional<GroupedQueryConfig> grouped_query;

    std::optional<IndexerConfig> indexer;
    std::optional<MoeConfig> moe;

    std::vector<LayerConfig> layers;
    int mtp_layers = 0;  // stored after `layers`, if the checkpoint kept them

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
