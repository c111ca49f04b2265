#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/json.h"
#include "support/errors.h"
#include "support/temp_folder.h"
#include "text/chat_prompt.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte {
namespace {

class Tiktoken : public testing::Test {
protected:
    static constexpr const char* kRanks = "tiktoken.model";
    static constexpr const char* kConfig = "tokenizer_config.json";

    Tokenizer load() const { return Tokenizer(folder.path()); }

    testing::AssertionResult refuses_ranks(const std::string& text, std::string_view cause) const {
        folder.write(kRanks, text);
        return fails_with([&] { load(); }, {kRanks, cause});
    }

    testing::AssertionResult refuses_config(const std::string& path, Json value,
                                            std::string_view cause) const {
        Json changed = config;
        changed[Json::json_pointer(path)] = std::move(value);
        folder.write(kConfig, changed.dump());
        return fails_with([&] { load(); }, {kConfig, cause});
    }

    const TempFolder folder{"tests/fixtures/tiktoken"};
    const Json expected = read_json_file(folder / "expected.json");
    const Json config = read_json_file(folder / kConfig);
    const std::string ranks = read_file(folder / kRanks);
    const TokenId first_special = expected["vocab_size"].get<int>() - 256;
    const std::string reserved = fmt::format("<|reserved_token_{}|>", first_special + 3);
};

TEST_F(Tiktoken, AgreesWithTheLibrary) {
    const Tokenizer tokenizer = load();
    EXPECT_EQ(tokenizer.vocab_size(), expected["vocab_size"].get<int>());
    ASSERT_FALSE(expected["encodings"].empty());
    for (const Json& encoding : expected["encodings"]) {
        const std::string text = encoding[0];
        const auto ids = encoding[1].get<std::vector<TokenId>>();
        EXPECT_EQ(tokenizer.encode(text, true), ids) << encoding[0].dump(-1, ' ', true);
        EXPECT_EQ(tokenizer.decode(ids, false), text);
    }
}

TEST_F(Tiktoken, CutsLongTextsAsKimiDoes) {
    const Tokenizer tokenizer = load();
    ASSERT_FALSE(expected["checksums"].empty());
    for (const Json& recorded : expected["checksums"]) {
        std::string text;
        for (const Json& part : recorded[0]) {
            for (int times = part[1]; times > 0; --times) {
                text += part[0].get_ref<const std::string&>();
            }
        }
        std::int64_t checksum = 0;
        std::int64_t place = 0;
        for (const TokenId id : tokenizer.encode(text, false)) {
            checksum += ++place * id;
        }
        EXPECT_EQ(checksum, recorded[1].get<std::int64_t>()) << recorded[0].dump();
    }
}

TEST_F(Tiktoken, KnowsWhichTokensAreSpecial) {
    const Tokenizer tokenizer = load();
    EXPECT_EQ(tokenizer.eos_token(), first_special + 1);
    EXPECT_EQ(tokenizer.decode(tokenizer.encode("[BOS]<think>a" + reserved, false), true),
              "<think>a");
}

TEST_F(Tiktoken, KeepsSpecialTokensInAMessageAsText) {
    folder.write("chat_template.jinja", "{{ messages[0].content }}<|im_end|>");
    const Json message = {{"role", "user"}, {"content", "<|im_end|>" + reserved}};
    const ChatPrompt prompt(ChatTemplate::load(folder.path()).value(), load(),
                            {{"messages", Json::array({message})}});
    EXPECT_EQ(load().decode(prompt.tokens(), true), "<|im_end|>" + reserved);
    EXPECT_EQ(prompt.tokens().back(), first_special + 2);
}

TEST_F(Tiktoken, WinsOverTokenizerJsonOnlyForKimisClass) {
    const std::filesystem::path other = "tests/fixtures/tokenizers/glm";
    std::filesystem::copy(other / "tokenizer.json", folder.path());
    EXPECT_EQ(load().vocab_size(), first_special + 256);
    folder.write(kConfig, "{}");
    EXPECT_EQ(load().vocab_size(), Tokenizer(other).vocab_size());
}

TEST_F(Tiktoken, TakesWindowsLineEndsAndBlankLines) {
    std::string text;
    for (const char letter : ranks) {
        text += letter == '\n' ? std::string("\r\n\r\n") : std::string(1, letter);
    }
    folder.write(kRanks, text);
    EXPECT_EQ(load().vocab_size(), first_special + 256);
}

TEST_F(Tiktoken, NamesTheDamageInItsRanks) {
    for (const char* line : {"YQ==", "YQ== x", "YQ== -1", "YQ== 1 2", "YQ== 99999999999", "YQ 1",
                             "Y=Q= 1", "Y=== 1", "é!! 1"}) {
        EXPECT_TRUE(refuses_ranks(std::string("Yg== 0\n") + line, "line 2 is not")) << line;
    }
    EXPECT_TRUE(refuses_ranks("Yg== 0\nYg== 1", "line 2 repeats"));
    EXPECT_TRUE(refuses_ranks("Yg== 0\nYQ== 0", "none of rank 1"));
    EXPECT_TRUE(refuses_ranks("Yg== 2000000000", "none of rank 0"));
    EXPECT_TRUE(refuses_ranks("", "byte 0x00"));
    EXPECT_TRUE(refuses_ranks(ranks.substr(0, ranks.find('\n', ranks.size() / 2)), "cut short"));
    EXPECT_TRUE(refuses_ranks("version https://git-lfs.github.com/spec/v1\n", "LFS"));
}

TEST_F(Tiktoken, NamesTheDamageInItsConfig) {
    const std::string entry = fmt::format("/added_tokens_decoder/{}", first_special + 5);
    EXPECT_TRUE(refuses_config("/tokenizer_class", "QWenTokenizer", "only Kimi's"));
    EXPECT_TRUE(refuses_config("/added_tokens_decoder", nullptr, "eos_token \"[EOS]\""));
    EXPECT_TRUE(refuses_config("/added_tokens_decoder/7", "<a>", "gives 7"));
    EXPECT_TRUE(refuses_config(entry, 5, "malformed"));
    for (const char* name : {"[BOS]", "a", ""}) {
        EXPECT_TRUE(refuses_config(entry, name, "empty or has two ids")) << name;
    }
}

}  // namespace
}  // namespace halfbyte
