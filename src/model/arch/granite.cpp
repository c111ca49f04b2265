#include "model/arch/architectures.h"

namespace halfbyte {
namespace {

void read_granite(const HfConfig& hf, ModelConfig& config) {
    read_llama(hf, config);

    const auto factor = [&](const char* key) { return hf.number(key, 1e-4, 1e4); };
    config.attention_scale = factor("attention_multiplier");
    config.multipliers = {.embedding = factor("embedding_multiplier"),
                          .residual = factor("residual_multiplier"),
                          .logits = 1 / factor("logits_scaling")};
}

void read_granite_moe(const HfConfig& hf, ModelConfig& config) {
    read_granite(hf, config);

    for (LayerConfig& layer : config.layers) {
        layer.has_experts = true;
    }
    MoeConfig& moe = config.moe.emplace(read_moe(hf, "num_local_experts", "intermediate_size"));
    // A softmax over the chosen logits is one over them all, normalized.
    moe.scoring = op::Scoring::softmax;
    moe.normalize = true;
}

constexpr auto kGraniteMoeNames =
    std::to_array<TensorNames::Renaming>({{"mlp", "block_sparse_moe"}, {"gate", "router.layer"}});

constexpr std::string_view kGraniteDefaults = R"({
    "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
    "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-6, "num_local_experts": 8, "num_experts_per_tok": 2,
    "embedding_multiplier": 1, "attention_multiplier": 1, "residual_multiplier": 1,
    "logits_scaling": 1})";

}  // namespace

const Architecture kGranite = {"granite", read_granite, kGraniteDefaults};
const Architecture kGraniteMoe = {
    "granitemoe", read_granite_moe, kGraniteDefaults, {.renamed = kGraniteMoeNames}};

}  // namespace halfbyte
