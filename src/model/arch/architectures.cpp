#include "model/arch/architectures.h"

#include <array>

namespace halfbyte {
namespace {

constexpr Architecture kGlmMoeDsa = {
    .model_type = "glm_moe_dsa",
    .latent_attention = true,
    .indexer = RopePairing::adjacent,
    .index_sharing = true,
    .experts = Architecture::Experts::deepseek,
    .defaults = R"({
        "vocab_size": 154880, "hidden_size": 6144, "intermediate_size": 12288,
        "num_hidden_layers": 78, "num_attention_heads": 64, "max_position_embeddings": 202752,
        "rms_norm_eps": 1e-5, "q_lora_rank": 2048, "kv_lora_rank": 512, "qk_nope_head_dim": 192,
        "qk_rope_head_dim": 64, "v_head_dim": 256, "rope_interleave": true,
        "first_k_dense_replace": 3, "n_routed_experts": 256, "num_experts_per_tok": 8,
        "moe_intermediate_size": 2048, "n_shared_experts": 1, "routed_scaling_factor": 2.5,
        "norm_topk_prob": true, "index_n_heads": 32, "index_head_dim": 128, "index_topk": 2048})",
};

constexpr Architecture kGlm4MoeLite = {
    .model_type = "glm4_moe_lite",
    .latent_attention = true,
    .experts = Architecture::Experts::deepseek,
    .defaults = R"({
        "vocab_size": 154880, "hidden_size": 2048, "intermediate_size": 10240,
        "num_hidden_layers": 47, "num_attention_heads": 20, "max_position_embeddings": 202752,
        "rms_norm_eps": 1e-5, "q_lora_rank": 768, "kv_lora_rank": 512, "qk_nope_head_dim": 192,
        "qk_rope_head_dim": 64, "v_head_dim": 256, "rope_interleave": true,
        "first_k_dense_replace": 1, "n_routed_experts": 64, "num_experts_per_tok": 4,
        "moe_intermediate_size": 1536, "n_shared_experts": 1, "routed_scaling_factor": 1.8,
        "norm_topk_prob": true})",
};

constexpr Architecture kDeepseekV3 = {
    .model_type = "deepseek_v3",
    .latent_attention = true,
    .experts = Architecture::Experts::deepseek,
    .defaults = R"({
        "vocab_size": 129280, "hidden_size": 7168, "intermediate_size": 18432,
        "num_hidden_layers": 61, "num_attention_heads": 128, "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-6, "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128,
        "qk_rope_head_dim": 64, "v_head_dim": 128, "rope_interleave": true,
        "first_k_dense_replace": 3, "n_routed_experts": 256, "num_experts_per_tok": 8,
        "moe_intermediate_size": 2048, "n_shared_experts": 1, "routed_scaling_factor": 2.5,
        "norm_topk_prob": true, "n_group": 8, "topk_group": 4, "num_mtp_layers": 1})",
};

constexpr Architecture kDeepseekV32 = {
    .model_type = "deepseek_v32",
    .latent_attention = true,
    .indexer = RopePairing::halves,
    .experts = Architecture::Experts::deepseek,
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

constexpr Architecture kLlama = {
    .model_type = "llama",
    .defaults = R"({
        "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
        "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-6})",
};

constexpr Architecture kQwen2 = {
    .model_type = "qwen2",
    .qkv_bias = true,
    .may_slide = true,
    .defaults = R"({
        "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016,
        "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 32768,
        "rms_norm_eps": 1e-6, "num_key_value_heads": 32,
        "sliding_window": 4096, "max_window_layers": 28})",
};

constexpr Architecture kQwen3 = {
    .model_type = "qwen3",
    .head_norms = true,
    .may_slide = true,
    .defaults = R"({
        "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016,
        "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 32768,
        "rms_norm_eps": 1e-6, "num_key_value_heads": 32, "head_dim": 128,
        "sliding_window": 4096, "max_window_layers": 28})",
};

constexpr Architecture kQwen3Moe = {
    .model_type = "qwen3_moe",
    .head_norms = true,
    .may_slide = true,
    .experts = Architecture::Experts::qwen,
    .defaults = R"({
        "vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144,
        "num_hidden_layers": 24, "num_attention_heads": 32, "max_position_embeddings": 32768,
        "rms_norm_eps": 1e-6, "num_key_value_heads": 4, "sliding_window": 4096,
        "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768})",
};

constexpr std::string_view kGraniteDefaults = R"({
    "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
    "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-6, "num_local_experts": 8, "num_experts_per_tok": 2,
    "embedding_multiplier": 1, "attention_multiplier": 1, "residual_multiplier": 1,
    "logits_scaling": 1})";

constexpr Architecture kGranite = {
    .model_type = "granite",
    .multipliers = true,
    .defaults = kGraniteDefaults,
};

constexpr Architecture kGraniteMoe = {
    .model_type = "granitemoe",
    .multipliers = true,
    .experts = Architecture::Experts::granite,
    .defaults = kGraniteDefaults,
};

}  // namespace

std::span<const Architecture> known_architectures() {
    static constexpr std::array kAll = {kGlmMoeDsa, kGlm4MoeLite, kDeepseekV3, kDeepseekV32,
                                        kLlama,     kQwen2,       kQwen3,      kQwen3Moe,
                                        kGranite,   kGraniteMoe};
    return kAll;
}

}  // namespace halfbyte
