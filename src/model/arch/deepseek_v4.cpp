#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "base/error.h"
#include "base/numbers.h"
#include "model/arch/architectures.h"

namespace halfbyte {
namespace {

constexpr const char* kSparseType = "compressed_sparse_attention";
constexpr const char* kHeavyType = "heavily_compressed_attention";

/// transformers has a section for each. The maker's scaling is only for the layers that pool, and
/// leaves the magnitude alone.
void read_two_ropes(const HfConfig& hf, ModelConfig& config) {
    CompressedConfig& shape = *config.compressed;
    const std::string key = hf.first_set({"partial_rotary_factor", "qk_rope_head_dim"});
    const int width = key == "qk_rope_head_dim"
                          ? hf.integer(key, 1, shape.head_width, shape.head_width / 8)
                          : static_cast<int>(shape.head_width * hf.number(key, 0, 1));
    hf.require(
        width > 0 && width % kMxBlock == 0, key,
        fmt::format("turns {} values of a head, which is no multiple of {}", width, kMxBlock));

    const auto all = hf.section(hf.first_set({"rope_scaling", "rope_parameters"}));
    const bool has_both = all && all->section("main") && all->section("compress");
    const auto main = has_both ? all->section("main") : std::nullopt;
    const auto pooling = has_both ? all->section("compress") : all;
    for (const std::optional<ConfigReader>& section : {main, pooling}) {
        const std::string share = "partial_rotary_factor";
        if (has_both && section->has(share) && hf.all_valid() &&
            static_cast<int>(shape.head_width * section->number(share, 0, 1)) != width) {
            section->unsupported(
                share, fmt::format("does not turn the {} values that {} does", width, key));
        }
    }

    const auto read = [&](const std::optional<ConfigReader>& section, const char* theta_key) {
        const double theta = hf.number(theta_key, 2, 1e15);
        Rope rope = read_scaled_rope(
            hf, section, main && section ? section->number("rope_theta", 2, 1e15, theta) : theta,
            width, config);
        rope.pairing = RopePairing::adjacent;
        return rope;
    };
    config.rope = read(main, "rope_theta");
    shape.pooling_rope = read(pooling, "compress_rope_theta");
    if (!main && pooling && !pooling->has("attention_factor")) {
        shape.pooling_rope.magnitude = 1;
    }
}

/// The maker's ratios only name the kinds, and go on to the MTP layer.
std::vector<std::string> read_compression_types(const HfConfig& hf, int layers) {
    if (hf.has("layer_types")) {
        return hf.layer_words("layer_types", layers);
    }
    const std::vector<int> ratios = hf.integers("compress_ratios", 0, kMaxPool);
    hf.require(ratios.empty() || std::ssize(ratios) >= layers, "compress_ratios",
               fmt::format("has {} entries, but num_hidden_layers is {}", ratios.size(), layers));

    std::vector<std::string> types;
    for (int i = 0; i < layers; ++i) {
        const int usual = i > 2 && i % 2 == 1 ? 4 : 128;
        const int ratio = i < std::ssize(ratios) ? ratios[i] : usual;
        hf.require(ratio == 0 || ratio == 4 || ratio == 128, "compress_ratios",
                   fmt::format("holds {}, which is none of 0, 4 and 128", ratio));
        types.emplace_back(ratio == 0 ? "sliding_attention"
                                      : (ratio == 4 ? kSparseType : kHeavyType));
    }
    return types;
}

void read_compressed_attention(const HfConfig& hf, ModelConfig& config) {
    const CompressedConfig& shape = config.compressed.emplace(
        CompressedConfig{.q_rank = hf.width("q_lora_rank"),
                         .head_width = hf.width("head_dim", kMaxHeadWidth),
                         .output_groups = hf.integer("o_groups", 1, kMaxHeads),
                         .output_rank = hf.width("o_lora_rank", kMaxHeadWidth)});
    hf.require(config.heads % shape.output_groups == 0, "o_groups",
               fmt::format("is {}, which does not divide num_attention_heads, {}",
                           shape.output_groups, config.heads));
    hf.require(hf.integer("num_key_value_heads", 1, kMaxHeads, 1) == 1, "num_key_value_heads",
               "is not 1, but all heads of this architecture share one key");
    config.attention_scale = 1 / std::sqrt(shape.head_width);
    read_two_ropes(hf, config);

    config.indexer = read_indexer_sizes(hf);
    hf.require(config.indexer->head_width >= config.rope.width(), "index_head_dim",
               "is below the width that RoPE turns");

    const std::optional<ConfigReader> rates = hf.section("compress_rates");
    const auto rate = [&](const char* type, const char* key, int usual) {
        return hf.integer(key, 1, kMaxPool,
                          rates ? rates->integer(type, 1, kMaxPool, usual) : usual);
    };
    const std::vector<std::string> types = read_compression_types(hf, config.layer_count());
    for (std::size_t i = 0; i < types.size(); ++i) {
        LayerConfig& layer = config.layers[i];
        layer.has_indexer = types[i] == kSparseType;
        if (layer.has_indexer) {
            layer.pool = rate(kSparseType, "compress_rate_csa", 4);
        } else if (types[i] == kHeavyType) {
            layer.pool = rate(kHeavyType, "compress_rate_hca", 128);
        }
    }
}

void read_deepseek_v4(const HfConfig& hf, ModelConfig& config) {
    config.mtp_layers = hf.integer("num_nextn_predict_layers", 0, kMaxMtpLayers, 0);
    config.mtp_layer = {.attention = AttentionKind::compressed,
                        .window = hf.integer("sliding_window", 1, kMaxWindow),
                        .has_experts = true,
                        .has_streams = true};
    std::ranges::fill(config.layers, config.mtp_layer);
    read_compressed_attention(hf, config);
    read_streams(hf, config, /*learned_end=*/true);

    MoeConfig& moe = config.moe.emplace(read_deepseek_moe(hf, "sqrtsoftplus"));
    moe.scoring = op::Scoring::root_of_softplus;
    hf.require(moe.normalize, "norm_topk_prob", "is false, which has no agreed meaning here");
    hf.require(moe.groups == 1, "n_group", "is not 1, but this architecture has no groups");
    hf.require(moe.shared_width == moe.expert_width, "n_shared_experts",
               "is not 1, but this architecture always has one");
    hf.require(std::int64_t{config.vocab_size} * moe.top_k <= std::numeric_limits<int>::max(),
               "num_experts_per_tok",
               fmt::format("is {}, too many for a table of each token's experts", moe.top_k));
    config.swiglu.limit = hf.number("swiglu_limit", 1e-3, 1e30);

    if (hf.has("mlp_layer_types")) {
        hf.set_layer_flags("mlp_layer_types", hf.texts("mlp_layer_types"), "hash_moe", "moe",
                           &LayerConfig::routes_by_token, config.layers);
        return;
    }
    const int by_token = hf.integer("num_hash_layers", 0, kMaxLayers);
    for (int i = 0; i < config.layer_count(); ++i) {
        config.layers[i].routes_by_token = i < by_token;
    }
}

constexpr auto kDeepseekV4Names = std::to_array<TensorNames::Renaming>({
    {"embed_tokens", "embed"},
    {"input_layernorm", "attn_norm"},
    {"self_attn", "attn"},
    {"post_attention_layernorm", "ffn_norm"},
    {"mlp", "ffn"},
    {"e_score_correction_bias", "bias"},
    {"gate_proj", "w1"},
    {"down_proj", "w2"},
    {"up_proj", "w3"},
    {"shared_head.norm", "norm"},
});

}  // namespace

const Architecture kDeepseekV4 = {
    .model_type = "deepseek_v4",
    .read = read_deepseek_v4,
    .defaults = R"({
        "vocab_size": 129280, "hidden_size": 4096, "num_hidden_layers": 43,
        "num_attention_heads": 64, "head_dim": 512, "q_lora_rank": 1024, "o_groups": 8,
        "o_lora_rank": 1024, "sliding_window": 128, "max_position_embeddings": 1048576,
        "rope_theta": 10000, "compress_rope_theta": 160000, "rms_norm_eps": 1e-6,
        "index_n_heads": 64, "index_head_dim": 128, "index_topk": 512,
        "hc_mult": 4, "hc_eps": 1e-6, "hc_sinkhorn_iters": 20, "n_routed_experts": 256,
        "num_experts_per_tok": 6, "moe_intermediate_size": 2048, "n_shared_experts": 1,
        "routed_scaling_factor": 1.5, "norm_topk_prob": true, "num_hash_layers": 3,
        "swiglu_limit": 10, "num_nextn_predict_layers": 1})",
    .names = {.root = "", .output_head = "head", .mtp_layers = "mtp.", .renamed = kDeepseekV4Names},
};

}  // namespace halfbyte
