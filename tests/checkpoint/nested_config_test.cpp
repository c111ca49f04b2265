#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "checkpoint/generation_config.h"
#include "checkpoint/quantization_config.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

ConfigReader reader_of(const std::string& json) {
    const TempFolder folder;
    return ConfigReader(folder.write("config.json", json));
}

/// As Kimi's is laid out.
ConfigReader packed_integers_with(const std::string& weights) {
    return reader_of(R"({"text_config": {"quantization_config": {
        "quant_method": "compressed-tensors", "format": "pack-quantized", "ignore": ["lm_head"],
        "config_groups": {"group_0": {"weights": {)" +
                     weights + "}}}}}}");
}

TEST(NestedConfig, PackedIntegersMustBeSymmetricInt4InGroupsOf32) {
    const ConfigReader kimi = packed_integers_with(
        R"("num_bits": 4, "symmetric": true, "strategy": "group", "group_size": 32,
           "actorder": null)");
    check_quantization_method(kimi);
    EXPECT_THAT(kimi.problems(), testing::IsEmpty());
    EXPECT_THAT(read_quantization_config(kimi).exclude_patterns, testing::ElementsAre("lm_head"));

    const std::map<std::string, std::string> refusals = {
        {R"("num_bits": 8)", "num_bits is 8"},
        {R"("symmetric": false)", "symmetric is false"},
        {R"("strategy": "channel")", R"(strategy is "channel")"},
        {R"("group_size": 128)", "group_size is 128"},
        {R"("actorder": "group")", R"(actorder is "group")"},
    };
    for (const auto& [weights, cause] : refusals) {
        const ConfigReader config = packed_integers_with(weights);
        check_quantization_method(config);
        EXPECT_TRUE(fails_with([&] { config.fail_on_problems(); },
                               {"text_config.quantization_config", cause, "symmetric INT4"}));
    }
}

TEST(NestedConfig, StopTokensComeFromTheTextModelUnlessTheTopHasSome) {
    const auto stop_tokens = [](const std::string& json) {
        const TempFolder folder;
        folder.write("config.json", json);
        return read_generation_config(folder.path()).stop_tokens;
    };
    EXPECT_THAT(stop_tokens(R"({"text_config": {"eos_token_id": [4, 5]}})"),
                testing::ElementsAre(4, 5));
    EXPECT_THAT(stop_tokens(R"({"eos_token_id": 3, "text_config": {"eos_token_id": 4}})"),
                testing::ElementsAre(3));
}

TEST(MixedPrecision, AsksForTheActivationsThatItsLayersName) {
    const ConfigReader config = reader_of(R"({"quantization_config": {
        "quant_method": "modelopt", "quant_algo": "MIXED_PRECISION",
        "config_groups": {"group_1": {"input_activations": {"num_bits": 4, "type": "float"}}},
        "quantized_layers": {"a": {"quant_algo": "FP8"}, "b": {"quant_algo": "W4A16_NVFP4"}}}})");
    EXPECT_THAT(asked_activations(config), testing::ElementsAre("FP8"));
}

}  // namespace
}  // namespace halfbyte
