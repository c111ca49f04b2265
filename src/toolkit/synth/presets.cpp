#include "toolkit/synth/presets.h"

#include <array>

namespace halfbyte {
namespace {

constexpr auto kSynthPresets = std::to_array<SynthPreset>({
    {"glm-5.3-flash", R"json({
        "model_type": "glm5_next", "architectures": ["Glm5NextForConditionalGeneration"],
        "text_config": {
            "model_type": "glm5_next_text", "n_routed_experts": 288, "index_kpool": 4,
            "num_nextn_predict_layers": 1, "index_share_for_mtp_iteration": true},
        "quantization_config": {
            "quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128],
            "modules_to_not_convert": [
                "q_proj", "k_proj", "v_proj", "kv_b_proj", "indexer",
                "re:layers\\.(?!(3|7|11|15|19|23|27|31|35|39|43|45)\\.)\\d+\\.self_attn\\.o_proj"]}})json"},

    {"qwen3.5-27b", R"({
        "model_type": "qwen3_5", "architectures": ["Qwen3_5ForConditionalGeneration"],
        "text_config": {
            "model_type": "qwen3_5_text", "hidden_size": 5120, "intermediate_size": 17408,
            "num_hidden_layers": 64, "num_attention_heads": 24, "linear_num_value_heads": 48,
            "max_position_embeddings": 262144, "rope_theta": 1e7, "mtp_num_hidden_layers": 1}})"},

    {"qwen3.5-35b-a3b", R"({
        "model_type": "qwen3_5_moe", "architectures": ["Qwen3_5MoeForConditionalGeneration"],
        "text_config": {
            "model_type": "qwen3_5_moe_text", "num_experts": 256,
            "max_position_embeddings": 262144, "rope_theta": 1e7, "mtp_num_hidden_layers": 1}})"},

    {"deepseek-v4-flash", R"({
        "model_type": "deepseek_v4", "architectures": ["DeepseekV4ForCausalLM"],
        "n_routed_experts": 256, "expert_dtype": "fp4",
        "compress_ratios": [0, 0, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128,
                            4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128,
                            4, 128, 4, 128, 4, 128, 4, 128, 4],
        "rope_scaling": {"type": "yarn", "factor": 16, "original_max_position_embeddings": 65536},
        "quantization_config": {
            "quant_method": "fp8", "activation_scheme": "dynamic", "scale_fmt": "ue8m0",
            "weight_block_size": [128, 128]}})"},

    {"gpt-oss-120b", R"({
        "model_type": "gpt_oss", "architectures": ["GptOssForCausalLM"], "num_local_experts": 128,
        "quantization_config": {
            "quant_method": "mxfp4", "modules_to_not_convert": ["self_attn", "lm_head"]}})"},

    {"kimi-k2.5", R"({
        "model_type": "kimi_k25", "architectures": ["KimiK25ForConditionalGeneration"],
        "tie_word_embeddings": false,
        "text_config": {
            "model_type": "kimi_k2", "vocab_size": 163840, "num_attention_heads": 64,
            "first_k_dense_replace": 1, "n_routed_experts": 384, "n_group": 1, "topk_group": 1,
            "routed_scaling_factor": 2.827, "rms_norm_eps": 1e-5, "max_position_embeddings": 262144,
            "rope_theta": 50000,
            "rope_scaling": {"type": "yarn", "factor": 64, "mscale": 1, "mscale_all_dim": 1,
                             "original_max_position_embeddings": 4096},
            "quantization_config": {
                "quant_method": "compressed-tensors", "format": "pack-quantized",
                "config_groups": {"group_0": {"targets": ["Linear"], "weights": {
                    "type": "int", "num_bits": 4, "strategy": "group", "group_size": 32}}},
                "ignore": ["lm_head", "self_attn", "shared_experts", "layers.0.mlp"]}}})"},
});

}  // namespace

std::span<const SynthPreset> synth_presets() {
    return kSynthPresets;
}

}  // namespace halfbyte
