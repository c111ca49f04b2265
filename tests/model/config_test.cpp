#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/files.h"
#include "base/json.h"
#include "checkpoint/quantization_config.h"
#include "model/config.h"
#include "model/inspect.h"
#include "support/errors.h"
#include "support/published_configs.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

using testing::ElementsAre;

ModelConfig config_from(std::string_view text) {
    const TempFolder folder;
    return read_model_config(folder.write("config.json", text));
}

/// One digit a layer.
std::string layers_with(const ModelConfig& config, bool LayerConfig::* flag) {
    std::string digits;
    for (const LayerConfig& layer : config.layers) {
        digits += layer.*flag ? '1' : '0';
    }
    return digits;
}

/// Under transformers' names.
std::map<std::string, double> sizes_of(const ModelConfig& config) {
    std::map<std::string, double> sizes;
    sizes["vocab_size"] = config.vocab_size;
    sizes["hidden_size"] = config.hidden_size;
    sizes["intermediate_size"] = config.dense_width;
    sizes["num_attention_heads"] = config.heads;
    sizes["rms_norm_eps"] = config.norm_epsilon;
    sizes["max_position_embeddings"] = config.max_positions;
    if (const auto& latent = config.latent) {
        sizes["q_lora_rank"] = latent->q_rank;
        sizes["kv_lora_rank"] = latent->kv_rank;
        sizes["qk_nope_head_dim"] = latent->plain_width;
        sizes["v_head_dim"] = latent->value_width;
    }
    if (const auto& attention = config.grouped_query) {
        sizes["head_dim"] = attention->head_width;
        sizes["num_key_value_heads"] = attention->kv_heads;
    }
    if (const auto& indexer = config.indexer) {
        sizes["index_n_heads"] = indexer->heads;
        sizes["index_head_dim"] = indexer->head_width;
        sizes["index_topk"] = indexer->top_k;
    }
    if (const auto& moe = config.moe) {
        sizes["num_local_experts"] = moe->experts;
        sizes["num_experts_per_tok"] = moe->top_k;
        sizes["moe_intermediate_size"] = moe->expert_width;
        sizes["n_shared_experts"] = static_cast<double>(moe->shared_width) / moe->expert_width;
        sizes["n_group"] = moe->groups;
        sizes["topk_group"] = moe->top_groups;
        sizes["norm_topk_prob"] = moe->normalize ? 1 : 0;
        sizes["routed_scaling_factor"] = moe->scale;
    }
    return sizes;
}

TEST(ModelConfig, DeepNestingIsRefusedBeforeItCanOverflowTheStack) {
    const auto nested = [](int depth) {
        return R"({"model_type": "llama", "a": )" + std::string(depth, '[') + R"("\"]]")" +
               std::string(depth, ']') + R"(, "b": 1, "c": 1, "d": 1})";
    };
    EXPECT_EQ(config_from(nested(511)).model_type, "llama");
    for (const int depth : {512, 200'000}) {
        EXPECT_TRUE(
            fails_with([&] { config_from(nested(depth)); }, {"config.json", "limit of 512"}));
    }
}

TEST(ModelConfig, AgreesWithTransformers) {
    const Json cases = read_json_file("tests/fixtures/model_configs.json").at("cases");
    ASSERT_FALSE(cases.empty());

    for (const Json& expected : cases) {
        const std::string text = expected.at("config").dump();
        SCOPED_TRACE(text);
        const ModelConfig config = config_from(text);

        const std::map<std::string, double> sizes = sizes_of(config);
        for (const auto& [key, value] : expected.at("sizes").get<std::map<std::string, float>>()) {
            EXPECT_EQ(static_cast<float>(sizes.at(key)), value) << key;
        }
        EXPECT_EQ(layers_with(config, &LayerConfig::has_indexer),
                  expected.at("indexers").get<std::string>());
        EXPECT_EQ(layers_with(config, &LayerConfig::has_experts),
                  expected.at("experts").get<std::string>());
        EXPECT_EQ(config.attention_scale, expected.at("attention_scale").get<float>());
        EXPECT_EQ(config.rope.magnitude, expected.at("magnitude").get<float>());

        // PyTorch's vectorised pow may be off in the last bit.
        EXPECT_THAT(config.rope.frequencies,
                    testing::Pointwise(testing::FloatEq(),
                                       expected.at("frequencies").get<std::vector<float>>()));
    }
}

TEST(ModelConfig, AYarnRampThatWouldGiveNanIsRefused) {
    const char* config =
        R"({"model_type": "llama", "rope_scaling": {"type": "yarn", "beta_fast": 5e-324}})";
    EXPECT_TRUE(fails_with([&] { config_from(config); }, {"beta_fast", "from 0.001"}));
}

TEST(ModelConfig, OnlyYarnExtendsTheContext) {
    const auto context_with = [](const char* type) {
        return config_from(fmt::format(R"({{"model_type": "qwen3", "max_position_embeddings": 1000,
            "rope_scaling": {{"type": "{}", "factor": 4}}}})",
                                       type))
            .max_positions;
    };
    EXPECT_EQ(context_with("yarn"), 4000);
    EXPECT_EQ(context_with("linear"), 1000);
    EXPECT_EQ(context_with("dynamic"), 1000);
}

TEST(ModelConfig, RopeScalingBesideRopeParametersKeepsTheirTheta) {
    const auto frequencies = [](const char* keys) {
        return config_from(fmt::format(R"({{"model_type": "qwen3", {},
            "rope_scaling": {{"rope_type": "yarn", "factor": 4}}}})",
                                       keys))
            .rope.frequencies;
    };
    const std::vector<float> expected = frequencies(R"("rope_theta": 1e6)");
    ASSERT_NE(expected, frequencies(R"("rope_theta": 1e4)"));

    EXPECT_EQ(frequencies(R"("rope_parameters": {"rope_type": "default", "rope_theta": 1e6})"),
              expected);
    EXPECT_EQ(frequencies(R"("rope_parameters": {"rope_theta": 1e6}, "rope_theta": 1e6)"),
              expected);
}

TEST(ModelConfig, IndexedLayersGoByBothOfTheirNames) {
    for (const char* model : {"glm_moe_dsa", "deepseek_v32"}) {
        for (const char* type : {"indexed_attention", "deepseek_sparse_attention"}) {
            const ModelConfig config = config_from(fmt::format(
                R"({{"model_type": "{0}", "num_hidden_layers": 2, "layer_types": ["{1}", "{1}"]}})",
                model, type));
            EXPECT_EQ(layers_with(config, &LayerConfig::has_indexer), "11") << model << type;
        }
    }
}

TEST(QuantizationConfig, TellsTheActivationsThatEachVendorAsksFor) {
    const std::map<std::string, std::set<std::string>> cases = {
        {"models/glm-bf16", {}},
        {"models/glm-fp8", {"FP8"}},
        {"quantized/quark-mxfp4", {"FP4"}},
        {"quantized/modelopt-nvfp4", {"FP4"}},
        {"quantized/compressed-tensors-nvfp4", {}},
        {"saved/quantized", {"FP4", "FP8"}},
    };
    for (const auto& [folder, formats] : cases) {
        EXPECT_EQ(asked_activations(ConfigReader("tests/fixtures/" + folder + "/config.json")),
                  formats)
            << folder;
    }
}

TEST(ModelConfig, ReadsAFileSavedOnWindows) {
    const ModelConfig config = config_from(
        "\xEF\xBB\xBF{\r\n  \"model_type\": \"llama\",\r\n  \"vocab_size\": 77\r\n}\r\n");
    EXPECT_EQ(config.vocab_size, 77);
}

TEST(ModelConfig, RefusesAFileThatIsNoConfig) {
    const std::map<std::string, std::string> causes = {
        {R"({"model_type": "lla)", "is not valid JSON"},
        {"[]", "must hold a JSON object"},
        {"{}", "model_type is missing"},
        {"\xFF\xFE{", "is saved as UTF-16"},
        {"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"},
        {R"({"model_type": "mamba", "architectures": ["MambaForCausalLM"]})",
         R"(model_type is "mamba" (MambaForCausalLM), an unknown architecture)"},
    };
    for (const auto& each : causes) {
        EXPECT_TRUE(fails_with([&] { config_from(each.first); }, {"config.json: " + each.second}));
    }
}

TEST(ModelConfig, RefusesABadSettingByItsKey) {
    struct Case {
        const char* model_type;
        const char* keys;
        const char* message;
    };
    const std::vector<Case> cases = {
        {"llama", R"("vocab_size": "many")", R"(vocab_size must be a whole number)"},
        {"llama", R"("num_hidden_layers": 0)", "num_hidden_layers must be a whole number from 1"},
        {"llama", R"("num_attention_heads": null)", "num_attention_heads is missing or null"},
        {"llama", R"("intermediate_size": 100)", "intermediate_size is 100, but only multiples"},
        {"llama", R"("num_key_value_heads": 5)", "num_key_value_heads is 5, which does not divide"},
        {"llama", R"("hidden_act": "gelu")", R"(hidden_act is "gelu")"},
        {"llama", R"("mlp_bias": true)", "mlp_bias is true"},
        {"llama", R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is below 1"},
        {"llama", R"("rope_scaling": {"type": "longrope"})", R"(rope_scaling.type is "longrope")"},
        {"llama", R"("rope_scaling": {"type": "linear"})", "rope_scaling.factor is missing"},
        {"llama", R"("rope_theta": 1e4, "rope_parameters": {"rope_theta": 1e6},
                     "rope_scaling": {"type": "linear", "factor": 2})",
         "rope_theta differs from rope_parameters.rope_theta"},
        {"llama", R"("rope_parameters": {"partial_rotary_factor": 0.5},
                     "rope_scaling": {"type": "linear", "factor": 2})",
         "rope_parameters.partial_rotary_factor is below 1"},
        {"llama",
         R"("rope_parameters": {"rope_type": "yarn", "factor": 2}, "rope_scaling": {"factor": 4})",
         "rope_scaling.rope_type is missing"},
        {"glm_moe_dsa", R"("rope_parameters": {"indexed_attention": {"rope_theta": 1e6}})",
         "rope_parameters.indexed_attention is set"},
        {"qwen3", R"("layer_types": ["deepseek_sparse_attention"])", "layer_types holds"},
        {"qwen2", R"("use_sliding_window": true)", "use_sliding_window is true"},
        {"qwen3", R"("layer_types": ["linear_attention"])", R"(layer_types holds "linear_att)"},
        {"qwen3_moe", R"("num_experts": 4)", "num_experts_per_tok is 8, but num_experts is only 4"},
        {"granite", R"("residual_multiplier": 0)", "residual_multiplier must be"},
        {"granitemoe", R"("logits_scaling": null)", "logits_scaling is missing or null"},
        {"deepseek_v3", R"("n_group": 7)", "n_group is 7, which does not split 256 experts"},
        {"deepseek_v3", R"("scoring_func": "softmax")", R"(scoring_func is "softmax")"},
        {"glm_moe_dsa", R"("rope_interleave": false)", "rope_interleave is false"},
        {"glm_moe_dsa", R"("index_topk_pattern": "FS")",
         "index_topk_pattern has 2 entries, but num_hidden_layers is 78"},
        {"glm_moe_dsa", R"("num_hidden_layers": 2, "indexer_types": ["shared", "full"])",
         "indexer_types leaves the first layer without an indexer"},

        {"glm5_next", R"("text_config": {"index_kpool": 3})",
         "text_config.index_kpool is 3, which does not divide"},
        {"glm5_next", R"("qk_rope_head_dim": 64)", "a pooled indexer has no RoPE"},
        {"glm5_next", R"("index_kpool_always_select_tail": false)", "select_tail is false"},
        {"glm5_next", R"("linear_attn_config": {"safe_gate": false})", "safe_gate is false"},
        {"glm5_next", R"("linear_attn_config": {"head_dim": 512})", "linear_attn_config.head_dim"},
        {"glm5_next", R"("hc_mult": 5)", "hc_mult must be a whole number from 1 to 4"},
        {"glm5_next", R"("kv_lora_rank": 1048576)", "kv_lora_rank must be"},
        {"qwen3_5", R"("linear_num_key_heads": 5)", "linear_num_key_heads is 5, which does not"},
        {"qwen3_5", R"("layer_types": ["full_attention"])", "layer_types has 1 entries"},
        {"qwen3_5", R"("num_hidden_layers": 1, "layer_types": ["sliding_attention"])",
         R"(layer_types holds "sliding_attention")"},
        {"qwen3_5", R"("partial_rotary_factor": 0.1)", "turns 25 values of a head"},
        {"qwen3_5", R"("attn_output_gate": false)", "attn_output_gate is false"},
        {"qwen3_5_text", R"("output_gate_type": "sigmoid")", R"(output_gate_type is "sigmoid")"},
        {"qwen3_5_moe", R"("mlp_only_layers": [0])", "mlp_only_layers is not empty"},
        {"deepseek_v4", R"("compress_ratios": [0, 4])", "compress_ratios has 2 entries"},
        {"deepseek_v4", R"("num_hidden_layers": 1, "compress_ratios": [8])",
         "holds 8, which is none"},
        {"deepseek_v4", R"("num_hidden_layers": 1, "layer_types": ["full_attention"])",
         R"(layer_types holds "full_attention")"},
        {"deepseek_v4", R"("o_groups": 7)", "o_groups is 7, which does not divide"},
        {"deepseek_v4", R"("num_key_value_heads": 2)", "num_key_value_heads is not 1"},
        {"deepseek_v4", R"("n_shared_experts": 0)", "n_shared_experts is not 1"},
        {"deepseek_v4", R"("scoring_func": "sigmoid")", R"(scoring_func is "sigmoid")"},
        {"deepseek_v4", R"("vocab_size": 16777216, "num_experts_per_tok": 256)",
         "too many for a table"},
        {"deepseek_v4",
         R"("rope_parameters": {"main": {"rope_theta": 1e4}, "compress": {"partial_rotary_factor": 0.25}})",
         "rope_parameters.compress.partial_rotary_factor does not turn the 64"},
        {"gpt_oss", R"("sliding_window": null)", "sliding_window is missing or null"},
        {"gpt_oss", R"("rope_parameters": null)", "whether YaRN is on"},
        {"kimi_k25", R"("text_config": {"model_type": "llama"})",
         R"(text_config.model_type is "llama")"},

        {"llama", R"("quantization_config": {"quant_method": "awq"})",
         R"(quantization_config.quant_method is "awq", which is not supported)"},
        {"llama", R"("quantization_config": {"quant_method": "fp8", "fmt": "e4m3fnuz"})",
         R"(quantization_config.fmt is "e4m3fnuz", which is not supported)"},
        {"llama",
         R"("quantization_config": {"quant_method": "modelopt", "quant_algo": "NVFP4_AWQ"})",
         R"(quantization_config.quant_algo is "NVFP4_AWQ", which is not supported)"},
        {"llama", R"("quantization_config":
                     {"quant_method": "compressed-tensors", "format": "pack-quantized",
                      "config_groups": {"group_0": {"weights": {"group_size": 128}}}})",
         "quantization_config.config_groups.group_0.weights.group_size is 128"},
    };
    for (const Case& each : cases) {
        const std::string text =
            fmt::format(R"({{"model_type": "{}", {}}})", each.model_type, each.keys);
        EXPECT_TRUE(fails_with([&] { config_from(text); }, {"config.json", each.message})) << text;
    }
}

TEST(ModelConfig, Glm53FlashTakesItsPoolAndItsDecayFromTheMakersKeys) {
    const ModelConfig usual = config_from(R"({"model_type": "glm5_next_text"})");
    EXPECT_EQ(usual.layers[3].pool, 16);

    const ModelConfig config = config_from(R"({"model_type": "glm5_next", "text_config": {
        "index_kpool": 4, "linear_num_heads": 8, "linear_lower_bound": -2,
        "linear_attn_config": {"num_heads": 16, "gate_lower_bound": null}}})");
    EXPECT_EQ(config.layers[3].pool, 4);
    EXPECT_EQ(config.indexer->top_k, 512);
    EXPECT_EQ(config.delta->value_heads, 16);
    EXPECT_EQ(config.delta->floor, -5);
}

TEST(ModelConfig, Qwen35TurnsAQuarterOfEachHeadWhateverItsAxesAndScaling) {
    const ModelConfig config = config_from(R"({"model_type": "qwen3_5", "text_config": {
        "rope_parameters": {"rope_theta": 1e7, "mrope_section": [11, 11, 10]},
        "rope_scaling": {"rope_type": "yarn", "factor": 4}}})");
    EXPECT_EQ(config.rope.width(), 64);
    EXPECT_FLOAT_EQ(config.rope.frequencies[1], std::pow(1e7, -1.0 / 32));
}

TEST(ModelConfig, DeepseekV4ScalesOnlyItsPoolingLayersAndNotTheirMagnitude) {
    const ModelConfig config = config_from(R"({"model_type": "deepseek_v4", "rope_scaling":
        {"type": "yarn", "factor": 16, "original_max_position_embeddings": 65536}})");
    const Rope& pooling = config.compressed->pooling_rope;
    EXPECT_FLOAT_EQ(config.rope.frequencies.back(), std::pow(1e4, -31.0 / 32));
    EXPECT_FLOAT_EQ(pooling.frequencies.back(), std::pow(16e4, -31.0 / 32) / 16);
    EXPECT_EQ(pooling.magnitude, 1);
    EXPECT_FLOAT_EQ(config.attention_scale, 1 / std::sqrt(512));
    EXPECT_TRUE(layers_with(config, &LayerConfig::routes_by_token).starts_with("1110"));
    EXPECT_TRUE(layers_with(config, &LayerConfig::has_indexer).starts_with("000101"));
}

TEST(ModelConfig, GptOssDoesNotRoundItsYarnRamp) {
    const auto frequencies = [](const char* truncate) {
        return config_from(
                   fmt::format(R"({{"model_type": "gpt_oss", "rope_scaling": {{"rope_type": "yarn",
            "factor": 32, "original_max_position_embeddings": 4096, "truncate": {}}}}})",
                               truncate))
            .rope.frequencies;
    };
    EXPECT_EQ(config_from(R"({"model_type": "gpt_oss"})").rope.frequencies, frequencies("false"));
    EXPECT_NE(frequencies("true"), frequencies("false"));
}

TEST(ModelConfig, KimiK2IsDeepseekV3WithoutAnMtpLayer) {
    const ModelConfig config = config_from(R"({"model_type": "kimi_k2"})");
    EXPECT_EQ(config.latent->kv_rank, 512);
    EXPECT_EQ(config.mtp_layers, 0);
}

TEST(ModelConfig, AnyOddSizeIsRefusedOrGivesWeightsAndCachesThatFitAnInt) {
    const TempFolder folder;
    for (const std::string name : {"glm5-next", "qwen3-5-moe-wide", "deepseek-v4", "gpt-oss"}) {
        const Json whole = read_json_file("tests/fixtures/models/" + name + "/config.json");
        const Json sound = whole.value("text_config", whole);
        for (const auto& [key, value] : sound.items()) {
            if (!value.is_number_integer()) {
                continue;
            }
            for (const std::int64_t size : {0, 3, 1024, 1 << 20, 1 << 24}) {
                Json odd = sound;
                odd[key] = size;
                const CheckedModelConfig checked =
                    check_model_config(folder.write("config.json", odd.dump()));
                if (!checked.config) {
                    continue;
                }
                EXPECT_TRUE(std::ranges::all_of(
                    weight_table(*checked.config),
                    [](const WeightSpec& spec) { return spec.rows > 0 && spec.columns >= 0; }))
                    << name << " " << key << " " << size;
                EXPECT_GE(cache_needs(*checked.config, {}).page_multiple, 1);
            }
        }
    }
}

TEST(ModelConfig, ACheckListsEveryProblemAndKeepsSensibleSizes) {
    const TempFolder folder;

    const CheckedModelConfig unsupported = check_model_config(folder.write(
        "config.json", R"({"model_type": "llama", "hidden_act": "gelu", "mlp_bias": true})"));
    EXPECT_EQ(unsupported.problems.size(), 2U);
    EXPECT_TRUE(unsupported.config.has_value());

    // The stand-in for the bad value must not cause problems of its own.
    const CheckedModelConfig invalid = check_model_config(
        folder.write("config.json", R"({"model_type": "qwen3", "num_attention_heads": -1})"));
    EXPECT_EQ(invalid.problems.size(), 1U);
    EXPECT_FALSE(invalid.config.has_value());
}

TEST(ModelConfig, UnderstandsEveryKeyThatPublishedConfigsHave) {
    struct Case {
        std::string name;
        const char* indexers;
        double yarn_factor = 1;
    };
    const std::vector<Case> cases = {
        {"glm", "1111111"},
        {"glm-shared-indexers-fp8", "1100100"},
        {"glm-shared-indexers-nvfp4", "1100100"},
        {"deepseek-v32", "1111111", 6},
    };
    for (const Case& each : cases) {
        SCOPED_TRACE(each.name);
        const ModelConfig config =
            read_model_config("tests/fixtures/configs/" + each.name + ".json");

        EXPECT_EQ(layers_with(config, &LayerConfig::has_experts), "0011111");
        EXPECT_EQ(layers_with(config, &LayerConfig::has_indexer), each.indexers);
        EXPECT_EQ(config.mtp_layers, 1);
        EXPECT_EQ(config.max_positions, 3000);
        EXPECT_FLOAT_EQ(config.attention_scale,
                        std::pow(1 + 0.1 * std::log(each.yarn_factor), 2) / std::sqrt(96 + 32));
        EXPECT_EQ(config.rope.width(), 32);  // whatever head_dim says
    }
}

TEST(ModelConfig, AnUnknownArchitectureIsNamedWhateverElseIsUnsupported) {
    const char* config = R"({"model_type": "gemma2", "architectures": ["Gemma2ForCausalLM"],
        "layer_types": ["sliding_attention", "full_attention"], "sliding_window": 24,
        "quantization_config": {"quant_method": "mxfp4", "modules_to_not_convert": ["lm_head"]}})";
    EXPECT_TRUE(fails_with([&] { config_from(config); }, {"gemma2", "unknown architecture"}));
}

TEST_F(PublishedConfigs, AreUnderstood) {
    struct Case {
        const char* model;
        std::size_t layers;
        int indexers;
        int max_positions;
        float attention_scale;
    };
    const std::vector<Case> cases = {
        {"zai-org--GLM-5", 78, 78, 202'752, 0.0625F},
        {"zai-org--GLM-5.1", 78, 78, 202'752, 0.0625F},
        {"zai-org--GLM-5.2", 78, 21, 1 << 20, 0.0625F},
        {"zai-org--GLM-5.2-FP8", 78, 21, 1 << 20, 0.0625F},
        {"deepseek-ai--DeepSeek-V3.2", 61, 61, 163'840, 0.13523378F},
    };
    for (const Case& each : cases) {
        SCOPED_TRACE(each.model);
        const ModelConfig config = read_model_config(file(each.model));

        EXPECT_EQ(layers_with(config, &LayerConfig::has_experts),
                  "000" + std::string(each.layers - 3, '1'));
        EXPECT_EQ(std::ranges::count_if(config.layers, &LayerConfig::has_indexer), each.indexers);
        EXPECT_EQ(config.mtp_layers, 1);
        EXPECT_EQ(config.max_positions, each.max_positions);
        EXPECT_FLOAT_EQ(config.attention_scale, each.attention_scale);
        EXPECT_EQ(config.rope.width(), 64);  // whatever head_dim says
    }
}

TEST_F(PublishedConfigs, AreRefusedByNameOnlyIfUnsupported) {
    EXPECT_NO_THROW(read_model_config(file("nvidia--GLM-5.2-NVFP4")));
    EXPECT_TRUE(fails_with([] { read_model_config(file("deepseek-ai--DeepSeek-V4.1-Flash")); },
                           {"deepseek_v41", "unknown architecture"}));
    EXPECT_TRUE(fails_with(
        [] {
            read_model_config(file("nvidia--MiniMax-M3-NVFP4", "config-without-quantization.json"));
        },
        {"minimax_m3_vl", "unknown architecture"}));
}

TEST_F(PublishedConfigs, HaveTheirKindsOfLayer) {
    const auto kinds = [](const char* model) {
        return describe_attention(read_model_config(file(model)));
    };
    EXPECT_THAT(kinds("zai-org--GLM-5.3-Flash"),
                ElementsAre("34 layers: KDA, 64 heads with a state of 128x128",
                            "11 layers: latent, 64 heads, an indexer that picks 512 pools of 4"));
    EXPECT_THAT(kinds("Qwen--Qwen3.5-35B-A3B"),
                ElementsAre("30 layers: Gated DeltaNet, 32 heads with a state of 128x128",
                            "10 layers: gated grouped-query, 16 heads over 2"));
    EXPECT_THAT(kinds("deepseek-ai--DeepSeek-V4-Flash"),
                ElementsAre("2 layers: compressed, 64 heads, a window of 128",
                            "21 layers: compressed, 64 heads, a window of 128, an indexer that "
                            "picks 512 pools of 4",
                            "20 layers: compressed, 64 heads, a window of 128, all pools of 128"));
}

TEST_F(PublishedConfigs, NeedTheCachesThatTheirSizesComeTo) {
    struct Case {
        const char* model;
        double token_kib;
        double sequence_mib;
    };
    // Worked out from transformers' caches, which keep a convolution's inputs in BF16, and
    // DeepSeek-V4's unfinished pools in float32, at twice our size.
    const std::vector<Case> cases = {
        {"zai-org--GLM-5.3-Flash", 11.7, 141},
        {"Qwen--Qwen3.5-35B-A3B", 20, 61},
        {"Qwen--Qwen3.8-2.4T-A95B", 92, 560},
        {"deepseek-ai--DeepSeek-V4-Flash", 6.7, 5.4 + 11.6 / 2},
        {"openai--gpt-oss-120b", 36, 4.5},
        {"moonshotai--Kimi-K2.5", 68.6, 0},
    };
    for (const Case& each : cases) {
        const CacheNeeds needs = cache_needs(read_model_config(file(each.model)), {});
        const double mib = static_cast<double>(needs.state_bytes + window_bytes(needs)) / (1 << 20);
        EXPECT_NEAR(needs.token_bytes / 1024, each.token_kib, 0.05) << each.model;
        EXPECT_GE(mib, 0.99 * each.sequence_mib) << each.model;
        EXPECT_LE(mib, 1.06 * each.sequence_mib) << each.model;  // our inputs are float32
    }
}

}  // namespace
}  // namespace halfbyte
