#include <algorithm>

#include "model/arch/architectures.h"

namespace halfbyte {
namespace {

/// Turns a pattern such as "FSS" into one word a layer.
std::vector<std::string> spell_out(std::vector<std::string> words) {
    if (words.size() != 1 || words.front().find_first_not_of("FS") != std::string::npos) {
        return words;
    }
    std::vector<std::string> spelled;
    for (const char letter : words.front()) {
        spelled.emplace_back(letter == 'F' ? "full" : "shared");
    }
    return spelled;
}

/// Some layers have no indexer, and share the keys that the last one with an indexer selected.
void read_index_sharing(const HfConfig& hf, ModelConfig& config) {
    const std::string key =
        hf.first_set({"indexer_types", "index_topk_pattern", "index_skip_topk_offset"});
    if (key == "index_skip_topk_offset") {
        const int period = std::max(hf.integer("index_topk_freq", 0, kMaxLayers, 1), 1);
        const int offset = hf.integer(key, 0, kMaxLayers, 2);
        for (int i = 0; i < config.layer_count(); ++i) {
            config.layers[i].has_indexer = std::max(i - offset + 1, 0) % period == 0;
        }
    } else {
        std::vector<std::string> words = spell_out(hf.texts(key));
        // The list may go on to the MTP layers, which always have an indexer.
        if (std::ssize(words) == config.layer_count() + config.mtp_layers) {
            words.resize(config.layer_count());
        }
        hf.set_layer_flags(key, words, "full", "shared", &LayerConfig::has_indexer, config.layers);
    }
    hf.require(config.layers.front().has_indexer, key,
               "leaves the first layer without an indexer, and it has none to share");
}

void read_glm_moe_dsa(const HfConfig& hf, ModelConfig& config) {
    read_deepseek_v3(hf, config);
    read_indexer(hf, config, RopePairing::adjacent);
    read_index_sharing(hf, config);
}

}  // namespace

const Architecture kGlmMoeDsa = {
    .model_type = "glm_moe_dsa",
    .read = read_glm_moe_dsa,
    .defaults = R"({
        "vocab_size": 154880, "hidden_size": 6144, "intermediate_size": 12288,
        "num_hidden_layers": 78, "num_attention_heads": 64, "max_position_embeddings": 202752,
        "rms_norm_eps": 1e-5, "q_lora_rank": 2048, "kv_lora_rank": 512, "qk_nope_head_dim": 192,
        "qk_rope_head_dim": 64, "v_head_dim": 256, "rope_interleave": true,
        "first_k_dense_replace": 3, "n_routed_experts": 256, "num_experts_per_tok": 8,
        "moe_intermediate_size": 2048, "n_shared_experts": 1, "routed_scaling_factor": 2.5,
        "norm_topk_prob": true, "index_n_heads": 32, "index_head_dim": 128, "index_topk": 2048})",
};

const Architecture kGlm4MoeLite = {
    .model_type = "glm4_moe_lite",
    .read = read_deepseek_v3,
    .defaults = R"({
        "vocab_size": 154880, "hidden_size": 2048, "intermediate_size": 10240,
        "num_hidden_layers": 47, "num_attention_heads": 20, "max_position_embeddings": 202752,
        "rms_norm_eps": 1e-5, "q_lora_rank": 768, "kv_lora_rank": 512, "qk_nope_head_dim": 192,
        "qk_rope_head_dim": 64, "v_head_dim": 256, "rope_interleave": true,
        "first_k_dense_replace": 1, "n_routed_experts": 64, "num_experts_per_tok": 4,
        "moe_intermediate_size": 1536, "n_shared_experts": 1, "routed_scaling_factor": 1.8,
        "norm_topk_prob": true})",
};

}  // namespace halfbyte
