#include <algorithm>

#include "base/error.h"
#include "model/arch/architectures.h"

namespace halfbyte {
namespace {

/// Unless it applies to every layer, `layer_types` or `max_window_layers` says which have it.
void read_sliding_window(const HfConfig& hf, ModelConfig& config, bool in_every_layer = false) {
    if (!hf.flag("use_sliding_window") || !hf.has("sliding_window")) {
        return;
    }
    config.sliding_window = hf.integer("sliding_window", 1, 1 << 30);
    const bool some_layer_slides =
        in_every_layer || (hf.texts("layer_types").empty() &&
                           hf.integer("max_window_layers", 0, kMaxLayers) < config.layer_count());
    if (some_layer_slides && config.sliding_window < config.max_positions) {
        hf.unsupported("use_sliding_window",
                       fmt::format("is true with a sliding_window of {}, but sliding-window "
                                   "attention is not supported",
                                   config.sliding_window));
    }
}

void read_qwen2(const HfConfig& hf, ModelConfig& config) {
    read_grouped_query_attention(hf, config);
    config.input_bias = true;
    read_sliding_window(hf, config);
}

void read_qwen3(const HfConfig& hf, ModelConfig& config) {
    read_llama(hf, config);
    config.grouped_query->head_norms = true;
    read_sliding_window(hf, config);
}

void read_qwen3_moe(const HfConfig& hf, ModelConfig& config) {
    read_llama(hf, config);
    config.grouped_query->head_norms = true;
    read_sliding_window(hf, config, /*in_every_layer=*/true);

    const std::string count_key = hf.first_set({"num_local_experts", "num_experts"});
    const bool has_experts = hf.integer(count_key, 0, kMaxExperts) > 0;
    const int step = hf.integer("decoder_sparse_step", 1, kMaxLayers, 1);
    const std::vector<int> dense = hf.integers("mlp_only_layers", 0, kMaxLayers);
    for (int i = 0; i < config.layer_count(); ++i) {
        config.layers[i].has_experts =
            has_experts && (i + 1) % step == 0 && std::ranges::find(dense, i) == dense.end();
    }
    if (std::ranges::any_of(config.layers, &LayerConfig::has_experts)) {
        config.moe = read_moe(hf, count_key);
        config.moe->scoring = op::Scoring::softmax;
    }
}

}  // namespace

const Architecture kQwen2 = {
    .model_type = "qwen2",
    .read = read_qwen2,
    .defaults = R"({
        "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016,
        "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 32768,
        "rms_norm_eps": 1e-6, "num_key_value_heads": 32,
        "sliding_window": 4096, "max_window_layers": 28})",
};

const Architecture kQwen3 = {
    .model_type = "qwen3",
    .read = read_qwen3,
    .defaults = R"({
        "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016,
        "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 32768,
        "rms_norm_eps": 1e-6, "num_key_value_heads": 32, "head_dim": 128,
        "sliding_window": 4096, "max_window_layers": 28})",
};

const Architecture kQwen3Moe = {
    .model_type = "qwen3_moe",
    .read = read_qwen3_moe,
    .defaults = R"({
        "vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144,
        "num_hidden_layers": 24, "num_attention_heads": 32, "max_position_embeddings": 32768,
        "rms_norm_eps": 1e-6, "num_key_value_heads": 4, "sliding_window": 4096,
        "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768})",
};

}  // namespace halfbyte
