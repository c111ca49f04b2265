#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/files.h"
#include "checkpoint/generation_config.h"
#include "support/errors.h"
#include "support/published_configs.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

using testing::ElementsAre;

GenerationConfig generation_from(std::string_view text) {
    const TempFolder folder;
    folder.write("config.json", R"({"eos_token_id": 2})");
    if (!text.empty()) {
        folder.write("generation_config.json", text);
    }
    return read_generation_config(folder.path());
}

TEST(GenerationConfig, GivesTheDefaultsOfARequest) {
    const GenerationConfig config = generation_from(
        "\xEF\xBB\xBF{\r\n"
        R"("eos_token_id": [7, 9], "temperature": 0.5, "top_k": 20, "top_p": 0.75,
           "min_p": 0.125, "repetition_penalty": 1.25})");

    EXPECT_THAT(config.stop_tokens, ElementsAre(7, 9));
    EXPECT_EQ(config.sampling.temperature, 0.5F);
    EXPECT_EQ(config.sampling.top_k, 20);
    EXPECT_EQ(config.sampling.top_p, 0.75F);
    EXPECT_EQ(config.sampling.min_p, 0.125F);
    EXPECT_EQ(config.sampling.repetition_penalty, 1.25F);

    EXPECT_EQ(generation_from(R"({"do_sample": false, "temperature": 2})").sampling.temperature, 0);
    EXPECT_EQ(generation_from(R"({"top_k": -1})").sampling.top_k, 0);
}

TEST(GenerationConfig, FallsBackToPlainSamplingAndTheEndTokenOfTheModel) {
    for (const char* text : {"", "{}", R"({"eos_token_id": null, "temperature": null})"}) {
        const GenerationConfig config = generation_from(text);
        EXPECT_THAT(config.stop_tokens, ElementsAre(2)) << text;
        EXPECT_EQ(config.sampling.temperature, 1) << text;
        EXPECT_EQ(config.sampling.top_k, 0) << text;
    }
}

TEST(GenerationConfig, RefusesABadValueByItsKey) {
    EXPECT_TRUE(fails_with([] { generation_from(R"({"top_p": 95})"); },
                           {"generation_config.json: top_p must be", "not 95"}));
    EXPECT_TRUE(fails_with([] { generation_from(R"({"eos_token_id": ["</s>"]})"); },
                           {"generation_config.json: eos_token_id must be", "</s>"}));
}

TEST(GenerationConfig, PassesOverTheKeysThatTransformersAdds) {
    const GenerationConfig config = generation_from(R"({"_from_model_config": true,
        "eos_token_id": [980, 983, 985], "pad_token_id": 980, "temperature": 1.0, "top_p": 0.875,
        "transformers_version": "5.17.0"})");
    EXPECT_THAT(config.stop_tokens, ElementsAre(980, 983, 985));
    EXPECT_EQ(config.sampling.top_p, 0.875F);
}

TEST_F(PublishedConfigs, GiveGlm52sStopTokensAndSampling) {
    const GenerationConfig generation =
        generation_from(read_text_file(file("zai-org--GLM-5.2", "generation_config.json")));
    EXPECT_THAT(generation.stop_tokens, ElementsAre(154'820, 154'827, 154'829));
    EXPECT_EQ(generation.sampling.top_p, 0.95F);
}

}  // namespace
}  // namespace halfbyte
