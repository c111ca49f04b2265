#include "model/arch/architectures.h"

namespace halfbyte {
namespace {

void read_gpt_oss(const HfConfig& hf, ModelConfig& config) {
    read_llama(hf, config);
    config.grouped_query->sinks = true;
    if (!hf.section("rope_scaling") && !hf.section("rope_parameters")) {
        hf.unsupported("rope_parameters",
                       "is null or empty, which does not say whether YaRN is on");
    }

    const std::vector<std::string> types = hf.layer_words("layer_types", config.layer_count());
    for (int i = 0; i < config.layer_count(); ++i) {
        if (types.empty() ? i % 2 == 0 : types[i] == "sliding_attention") {
            config.layers[i].window = hf.integer("sliding_window", 1, kMaxWindow);
        }
        config.layers[i].has_experts = true;
    }

    MoeConfig& moe = config.moe.emplace(
        read_moe(hf, hf.first_set({"num_experts", "num_local_experts"}), "intermediate_size"));
    // A softmax over the chosen logits is one over them all, normalized.
    moe.scoring = op::Scoring::softmax;
    moe.normalize = true;
    moe.biased = true;
    config.swiglu = {.limit = static_cast<float>(hf.number("swiglu_limit", 1e-3, 1e30)),
                     .steepness = static_cast<float>(hf.number("swiglu_alpha", 1e-3, 1e3)),
                     .offset = 1};
}

constexpr auto kGptOssNames = std::to_array<TensorNames::Renaming>({{"gate", "router"}});

}  // namespace

const Architecture kGptOss = {
    .model_type = "gpt_oss",
    .read = read_gpt_oss,
    .defaults = R"({
        "vocab_size": 201088, "hidden_size": 2880, "intermediate_size": 2880,
        "num_hidden_layers": 36, "num_attention_heads": 64, "num_key_value_heads": 8,
        "head_dim": 64, "attention_bias": true, "sliding_window": 128, "rms_norm_eps": 1e-5,
        "num_local_experts": 128, "num_experts_per_tok": 4, "swiglu_limit": 7,
        "swiglu_alpha": 1.702, "max_position_embeddings": 131072, "rope_theta": 150000,
        "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                            "original_max_position_embeddings": 4096}})",
    .names = {.renamed = kGptOssNames},
};

}  // namespace halfbyte
