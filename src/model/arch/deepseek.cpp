#include <algorithm>

#include "base/error.h"
#include "model/arch/architectures.h"

namespace halfbyte {
namespace {

constexpr int kMaxSharedExperts = 64;

void read_expert_groups(const HfConfig& hf, MoeConfig& moe) {
    moe.groups = hf.integer("n_group", 1, kMaxExperts, 1);
    moe.top_groups = hf.integer("topk_group", 1, kMaxExperts, 1);

    // A group is ranked by its two best experts.
    const int group_size = moe.experts / moe.groups;
    hf.require(
        moe.experts % moe.groups == 0 && (moe.groups == 1 || group_size >= 2), "n_group",
        fmt::format("is {}, which does not split {} experts into equal groups of two or more",
                    moe.groups, moe.experts));
    hf.require(moe.top_groups <= moe.groups, "topk_group",
               fmt::format("is {}, but n_group is only {}", moe.top_groups, moe.groups));
    hf.require(
        moe.top_k <= moe.top_groups * group_size, "topk_group",
        fmt::format("is {}, which leaves fewer experts than num_experts_per_tok", moe.top_groups));
}

void read_deepseek_v32(const HfConfig& hf, ModelConfig& config) {
    read_deepseek_v3(hf, config);
    read_indexer(hf, config, RopePairing::halves);
}

void read_kimi(const HfConfig& hf, ModelConfig& config) {
    if (hf.text("model_type") != "deepseek_v3") {
        hf.support_only("model_type", "kimi_k2");
    }
    read_deepseek_v3(hf, config);
    config.mtp_layers = 0;
}

constexpr std::string_view kDeepseekV3Defaults = R"({
    "vocab_size": 129280, "hidden_size": 7168, "intermediate_size": 18432,
    "num_hidden_layers": 61, "num_attention_heads": 128, "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-6, "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64, "v_head_dim": 128, "rope_interleave": true,
    "first_k_dense_replace": 3, "n_routed_experts": 256, "num_experts_per_tok": 8,
    "moe_intermediate_size": 2048, "n_shared_experts": 1, "routed_scaling_factor": 2.5,
    "norm_topk_prob": true, "n_group": 8, "topk_group": 4, "num_mtp_layers": 1})";

}  // namespace

MoeConfig read_deepseek_moe(const HfConfig& hf, const std::string& scoring) {
    MoeConfig moe =
        read_moe(hf, hf.first_set({"num_local_experts", "num_experts", "n_routed_experts"}));
    moe.shared_width = moe.expert_width * hf.integer("n_shared_experts", 0, kMaxSharedExperts, 0);
    moe.scale = hf.number("routed_scaling_factor", 0, 1e3);
    read_expert_groups(hf, moe);

    hf.support_only("scoring_func", scoring);
    hf.support_only("topk_method", "noaux_tc");
    if (hf.integer("moe_layer_freq", 1, kMaxLayers, 1) != 1) {
        hf.unsupported("moe_layer_freq", "is not 1, which alone is supported");
    }
    return moe;
}

void read_deepseek_v3(const HfConfig& hf, ModelConfig& config) {
    read_latent_attention(hf, config);
    config.mtp_layers = hf.integer(hf.first_set({"num_nextn_predict_layers", "num_mtp_layers"}), 0,
                                   kMaxMtpLayers, 0);

    if (hf.has("mlp_layer_types")) {
        hf.set_layer_flags("mlp_layer_types", hf.texts("mlp_layer_types"), "sparse", "dense",
                           &LayerConfig::has_experts, config.layers);
    } else {
        const int dense_layers = hf.integer("first_k_dense_replace", 0, kMaxLayers);
        for (int i = dense_layers; i < config.layer_count(); ++i) {
            config.layers[i].has_experts = true;
        }
    }
    if (config.mtp_layers > 0 || std::ranges::any_of(config.layers, &LayerConfig::has_experts)) {
        config.moe = read_deepseek_moe(hf, "sigmoid");
        config.mtp_layer.has_experts = true;
    }
}

const Architecture kDeepseekV3 = {"deepseek_v3", read_deepseek_v3, kDeepseekV3Defaults};

const Architecture kKimiK2 = {"kimi_k2", read_kimi, kDeepseekV3Defaults};

const Architecture kKimiK25 = {
    .model_type = "kimi_k25",
    .read = read_kimi,
    .defaults = kDeepseekV3Defaults,
    .names = {.root = "language_model.model.", .output_head = "language_model.lm_head"},
};

const Architecture kDeepseekV32 = {
    .model_type = "deepseek_v32",
    .read = read_deepseek_v32,
    .defaults = R"({
        "vocab_size": 129280, "hidden_size": 7168, "intermediate_size": 18432,
        "num_hidden_layers": 61, "num_attention_heads": 128, "max_position_embeddings": 163840,
        "rms_norm_eps": 1e-6, "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128,
        "qk_rope_head_dim": 64, "v_head_dim": 128, "rope_interleave": true,
        "first_k_dense_replace": 3, "n_routed_experts": 256, "num_experts_per_tok": 8,
        "moe_intermediate_size": 2048, "n_shared_experts": 1, "routed_scaling_factor": 2.5,
        "norm_topk_prob": true, "n_group": 8, "topk_group": 4,
        "index_n_heads": 64, "index_head_dim": 128, "index_topk": 2048})",
};

}  // namespace halfbyte
