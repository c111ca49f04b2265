#include <algorithm>

#include "base/error.h"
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

    for (LayerConfig& layer : config.layers) {
        layer.has_indexer = layer.has_indexer && layer.attention == AttentionKind::latent;
    }
    const auto first =
        std::ranges::find(config.layers, AttentionKind::latent, &LayerConfig::attention);
    hf.require(first == config.layers.end() || first->has_indexer, key,
               "leaves the first layer without an indexer, and it has none to share");
}

void read_glm_moe_dsa(const HfConfig& hf, ModelConfig& config) {
    read_deepseek_v3(hf, config);
    read_indexer(hf, config, RopePairing::adjacent);
    read_index_sharing(hf, config);
}

DeltaConfig read_kda(const HfConfig& hf) {
    // Where the maker's section has a setting, it counts instead of transformers' key.
    const std::optional<ConfigReader> section = hf.section("linear_attn_config");
    const auto find = [&](const char* inner, const char* outer) {
        const bool is_inside = section && std::ranges::count(section->keys(), inner) > 0;
        return is_inside ? std::pair(HfConfig{*section}, inner) : std::pair(hf, outer);
    };
    const auto [of_heads, heads] = find("num_heads", "linear_num_heads");
    const auto [of_width, width] = find("head_dim", "linear_head_dim");
    const auto [of_taps, taps] = find("short_conv_kernel_size", "linear_conv_kernel_dim");
    const auto [of_floor, floor] = find("gate_lower_bound", "linear_lower_bound");

    DeltaConfig delta = {.variant = DeltaConfig::Variant::kda};
    delta.key_heads = delta.value_heads = of_heads.integer(heads, 1, kMaxHeads);
    delta.key_width = delta.value_width = of_width.width(width, kMaxDeltaWidth);
    delta.taps = of_taps.integer(taps, 1, kMaxTaps);
    delta.floor = of_floor.number(floor, -1e3, -1e-3, section ? -5 : 0);
    if (section && !section->flag("safe_gate", true) && !section->has("gate_lower_bound")) {
        section->unsupported("safe_gate", "is false, which is not supported");
    }
    return delta;
}

void read_pooled_indexer(const HfConfig& hf, ModelConfig& config) {
    read_indexer(hf, config, RopePairing::adjacent);
    read_index_sharing(hf, config);
    if (config.rope.width() > 0) {
        hf.unsupported("qk_rope_head_dim", "is not 0, but a pooled indexer has no RoPE");
    }
    for (const char* key : {"index_kpool_always_select_tail", "index_kpool_compress"}) {
        if (!hf.flag(key, true)) {
            hf.unsupported(key, "is false, which is not supported");
        }
    }

    const int pool = hf.integer("index_kpool", 1, kMaxPool);
    int& top_k = config.indexer->top_k;
    hf.require(top_k % pool == 0, "index_kpool",
               fmt::format("is {}, which does not divide index_topk, {}", pool, top_k));
    top_k = std::max(1, top_k / pool);
    for (LayerConfig& layer : config.layers) {
        layer.pool = layer.attention == AttentionKind::latent ? pool : 0;
    }
    config.mtp_layer.pool = pool;
}

void read_glm5_next(const HfConfig& hf, ModelConfig& config) {
    read_deepseek_v3(hf, config);
    add_delta_layers(hf, config, read_kda(hf), /*full_interval=*/4);
    read_pooled_indexer(hf, config);
    read_streams(hf, config, /*learned_end=*/false);
    config.swiglu.limit = hf.number("swiglu_limit", 1e-3, 1e30);
}

constexpr std::string_view kGlm5NextDefaults = R"({
    "vocab_size": 154880, "hidden_size": 4096, "intermediate_size": 12288,
    "num_hidden_layers": 45, "num_attention_heads": 64, "max_position_embeddings": 1048576,
    "rms_norm_eps": 1e-5, "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 256,
    "qk_rope_head_dim": 0, "v_head_dim": 256, "first_k_dense_replace": 3,
    "n_routed_experts": 288, "num_experts_per_tok": 8, "moe_intermediate_size": 2048,
    "n_shared_experts": 1, "routed_scaling_factor": 2.5, "norm_topk_prob": true,
    "index_n_heads": 32, "index_head_dim": 128, "index_topk": 2048, "index_kpool": 16,
    "linear_num_heads": 64, "linear_head_dim": 128, "linear_conv_kernel_dim": 4,
    "linear_lower_bound": -5, "hc_mult": 4, "hc_eps": 1e-6, "hc_sinkhorn_iters": 20,
    "swiglu_limit": 10})";

}  // namespace

const Architecture kGlm5Next = {
    "glm5_next", read_glm5_next, kGlm5NextDefaults, {.root = "model.language_model."}};
const Architecture kGlm5NextText = {"glm5_next_text", read_glm5_next, kGlm5NextDefaults};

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
