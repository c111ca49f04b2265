#include <algorithm>

#include "base/error.h"
#include "model/arch/architectures.h"

namespace halfbyte {
namespace {

DeltaConfig read_gated_delta_net(const HfConfig& hf) {
    const DeltaConfig delta = {.key_heads = hf.integer("linear_num_key_heads", 1, kMaxHeads),
                               .value_heads = hf.integer("linear_num_value_heads", 1, kMaxHeads),
                               .key_width = hf.width("linear_key_head_dim", kMaxDeltaWidth),
                               .value_width = hf.width("linear_value_head_dim", kMaxDeltaWidth),
                               .taps = hf.integer("linear_conv_kernel_dim", 1, kMaxTaps)};
    hf.require(delta.value_heads % delta.key_heads == 0, "linear_num_key_heads",
               fmt::format("is {}, which does not divide linear_num_value_heads, {}",
                           delta.key_heads, delta.value_heads));
    if (hf.text("output_gate_type") != "silu") {
        hf.support_only("output_gate_type", "swish");
    }
    return delta;
}

void read_qwen35(const HfConfig& hf, ModelConfig& config) {
    read_grouped_query_heads(hf, config);
    read_partial_rope(hf, config.grouped_query->head_width, config);
    config.grouped_query->head_norms = true;
    config.grouped_query->gated = true;
    config.input_bias = config.output_bias = hf.flag("attention_bias");
    config.norm_offset = 1;
    if (!hf.flag("attn_output_gate", true)) {
        hf.unsupported("attn_output_gate", "is false, which is not supported");
    }

    add_delta_layers(hf, config, read_gated_delta_net(hf),
                     hf.integer("full_attention_interval", 1, kMaxLayers, 4));

    // Further layers would share the first one's inputs, and only that one runs.
    config.mtp_layers = std::min(1, hf.integer("mtp_num_hidden_layers", 0, kMaxMtpLayers, 0));
    if (hf.flag("mtp_use_dedicated_embeddings")) {
        hf.unsupported("mtp_use_dedicated_embeddings", "is true, which is not supported");
    }
}

void read_qwen35_moe(const HfConfig& hf, ModelConfig& config) {
    read_qwen35(hf, config);

    MoeConfig& moe = config.moe.emplace(read_moe(hf, "num_experts"));
    moe.scoring = op::Scoring::softmax;
    moe.normalize = true;
    moe.shared_width = hf.width("shared_expert_intermediate_size");
    moe.gated_shared = true;

    for (LayerConfig& layer : config.layers) {
        layer.has_experts = true;
    }
    config.mtp_layer.has_experts = true;
    if (!hf.integers("mlp_only_layers", 0, kMaxLayers).empty()) {
        hf.unsupported("mlp_only_layers", "is not empty, but every layer must have experts");
    }
}

constexpr std::string_view kQwen35Defaults = R"({
    "vocab_size": 248320, "hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 32,
    "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256,
    "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "partial_rotary_factor": 0.25,
    "linear_num_key_heads": 16, "linear_num_value_heads": 32, "linear_key_head_dim": 128,
    "linear_value_head_dim": 128, "linear_conv_kernel_dim": 4})";

constexpr std::string_view kQwen35MoeDefaults = R"({
    "vocab_size": 248320, "hidden_size": 2048, "num_hidden_layers": 40,
    "num_attention_heads": 16, "num_key_value_heads": 2, "head_dim": 256,
    "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "partial_rotary_factor": 0.25,
    "linear_num_key_heads": 16, "linear_num_value_heads": 32, "linear_key_head_dim": 128,
    "linear_value_head_dim": 128, "linear_conv_kernel_dim": 4, "num_experts": 256,
    "num_experts_per_tok": 8, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512})";

constexpr auto kQwen35Renamed = std::to_array<TensorNames::Renaming>({
    {"shared_experts", "shared_expert"},
    {"enorm", "pre_fc_norm_embedding"},
    {"hnorm", "pre_fc_norm_hidden"},
    {"eh_proj", "fc"},
    {"shared_head.norm", "norm"},
});

constexpr TensorNames qwen35_names(std::string_view root) {
    return {
        .root = root, .mtp_layers = "mtp.layers.", .mtp_inputs = "mtp.", .renamed = kQwen35Renamed};
}

constexpr TensorNames kWithTower = qwen35_names("model.language_model.");
constexpr TensorNames kTextOnly = qwen35_names("model.");

}  // namespace

const Architecture kQwen35 = {"qwen3_5", read_qwen35, kQwen35Defaults, kWithTower};
const Architecture kQwen35Text = {"qwen3_5_text", read_qwen35, kQwen35Defaults, kTextOnly};
const Architecture kQwen35Moe = {"qwen3_5_moe", read_qwen35_moe, kQwen35MoeDefaults, kWithTower};
const Architecture kQwen35MoeText = {"qwen3_5_moe_text", read_qwen35_moe, kQwen35MoeDefaults,
                                     kTextOnly};

}  // namespace halfbyte
