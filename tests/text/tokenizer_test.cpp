#include "text/tokenizer/tokenizer.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <thread>

#include "base/files.h"
#include "base/json.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

using Ids = std::vector<TokenId>;

const std::filesystem::path kFixtures = "tests/fixtures/tokenizers";

/// `changes` holds, for each file, the top-level keys to replace.
Tokenizer changed_tokenizer(const std::string& family, const Json& changes) {
    const TempFolder folder(kFixtures / family);
    for (const auto& [name, keys] : changes.items()) {
        Json content = exists(folder / name) ? read_json_file(folder / name) : Json::object();
        content.update(keys);
        folder.write(name, content.dump());
    }
    return Tokenizer(folder.path());
}

testing::AssertionResult is_refused(const char* keys,
                                    std::initializer_list<std::string_view> parts) {
    const Json changes = {{"tokenizer.json", Json::parse(keys)}};
    return fails_with([&] { changed_tokenizer("glm", changes); }, parts);
}

std::string repeated(std::string_view part, int times) {
    std::string text;
    for (int i = 0; i < times; ++i) {
        text += part;
    }
    return text;
}

TEST(Tokenizer, AgreesWithTransformers) {
    const Json layouts = read_json_file(kFixtures / "expected.json");
    ASSERT_FALSE(layouts.empty());
    for (const Json& layout : layouts) {
        SCOPED_TRACE(layout["name"].get<std::string>());
        const Tokenizer tokenizer = changed_tokenizer(layout["folder"], layout["changes"]);

        EXPECT_EQ(tokenizer.vocab_size(), layout["vocab_size"].get<int>());
        EXPECT_EQ(tokenizer.eos_token(), layout["eos_token"].get<TokenId>());
        for (const Json& encoding : layout["encodings"]) {
            EXPECT_EQ(tokenizer.encode(encoding[0].get<std::string>(), true),
                      encoding[1].get<Ids>())
                << encoding[0].dump(-1, ' ', true);
        }
        const auto ids = layout["ids"].get<Ids>();
        EXPECT_EQ(tokenizer.decode(ids, false), layout["decoded"].get<std::string>());
        EXPECT_EQ(tokenizer.decode(ids, true),
                  layout["decoded_without_special"].get<std::string>());
    }
}

TEST(Tokenizer, AddsSpecialTokensOnlyWhenAsked) {
    const Tokenizer tokenizer(kFixtures / "llama3");
    Ids ids = tokenizer.encode("the cat", false);
    ids.insert(ids.begin(), tokenizer.find("<|begin_of_text|>").value());
    EXPECT_EQ(tokenizer.encode("the cat", true), ids);
}

TEST(Tokenizer, ObeysAddBosTokenInTheClassesThatHaveIt) {
    const auto opening = [](const char* family, const char* keys) {
        const Tokenizer tokenizer =
            changed_tokenizer(family, {{"tokenizer_config.json", Json::parse(keys)}});
        EXPECT_EQ(tokenizer.encode("", false), Ids{});
        return tokenizer.decode(tokenizer.encode("", true), false);
    };
    const std::string bos = "<｜begin▁of▁sentence｜>";
    EXPECT_EQ(opening("deepseek", "{}"), bos);
    EXPECT_EQ(opening("deepseek", R"({"add_bos_token": null})"), bos);
    EXPECT_EQ(opening("deepseek", R"({"add_bos_token": false})"), "");
    EXPECT_EQ(opening("deepseek", R"({"bos_token": null})"), "");
    EXPECT_EQ(opening("deepseek", R"({"tokenizer_class": "PreTrainedTokenizerFast"})"), "");

    // Its post-processor has a BOS already.
    EXPECT_EQ(opening("llama3", R"({"tokenizer_class": "LlamaTokenizerFast", "add_bos_token": true,
                                    "bos_token": "<|begin_of_text|>"})"),
              "<|begin_of_text|>");
}

TEST(Tokenizer, DescribesSingleTokens) {
    const Tokenizer tokenizer(kFixtures / "glm");
    EXPECT_EQ(tokenizer.bytes_of(tokenizer.find("Ġ").value()), " ");
    EXPECT_EQ(tokenizer.bytes_of(tokenizer.find("ð").value()), "\xF0");
    EXPECT_TRUE(tokenizer.is_special(tokenizer.find("<sop>").value()));
    EXPECT_FALSE(tokenizer.is_special(tokenizer.find("<think>").value()));
    EXPECT_EQ(tokenizer.find("<absent>"), std::nullopt);
    for (const TokenId absent : {-1, tokenizer.vocab_size()}) {
        EXPECT_EQ(tokenizer.bytes_of(absent), "");
        EXPECT_FALSE(tokenizer.is_special(absent));
    }
}

TEST(Tokenizer, NeedsOnlyTokenizerJsonWhichMayHaveAByteOrderMark) {
    const TempFolder folder;
    folder.write("tokenizer.json", "\uFEFF" + read_text_file(kFixtures / "glm/tokenizer.json"));
    const Tokenizer tokenizer(folder.path());
    EXPECT_EQ(tokenizer.encode("the<sop>", true),
              Tokenizer(kFixtures / "glm").encode("the<sop>", true));
    EXPECT_EQ(tokenizer.eos_token(), std::nullopt);
}

TEST(Tokenizer, EncodesLongRunsWithoutABreak) {
    const Tokenizer tokenizer(kFixtures / "qwen");
    for (const char* part : {"a", " ", "中", "<|im_"}) {
        const std::string text = repeated(part, 20'000) + "x";
        EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text, false), false) == text) << part;
    }
    const Ids marks = tokenizer.encode(repeated("\u0301\u0323", 10'000), false);
    EXPECT_TRUE(tokenizer.decode(marks, false) ==
                repeated("\u0323", 10'000) + repeated("\u0301", 10'000));
}

TEST(Tokenizer, IsSharedBetweenThreads) {
    const Tokenizer tokenizer(kFixtures / "deepseek");
    const std::string text = repeated("It's 12345 中文<｜User｜>\n", 300);
    const Ids expected = tokenizer.encode(text, false);
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
        thread = std::jthread([&] { EXPECT_EQ(tokenizer.encode(text, false), expected); });
    }
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
    const Tokenizer tokenizer(kFixtures / "glm");
    EXPECT_TRUE(fails_with([&] { tokenizer.encode("caf\xE9!", false); }, {"UTF-8", "byte 3"}));
}

TEST(Tokenizer, RefusesOtherKindsByName) {
    EXPECT_TRUE(is_refused(R"({"model": {"type": "Unigram", "vocab": [["a", -1.5]]}})",
                           {"tokenizer.json", "model Unigram"}));
    EXPECT_TRUE(is_refused(R"({"model": {"type": "WordPiece"}})", {"model WordPiece"}));
    EXPECT_TRUE(is_refused(R"({"model": {"type": "BPE", "byte_fallback": true}})", {"fallback"}));
    EXPECT_TRUE(is_refused(R"({"model": {"type": "BPE", "dropout": 0.1}})", {"dropout"}));
    EXPECT_TRUE(
        is_refused(R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}]}})",
                   {"normalizer NFKC"}));
    EXPECT_TRUE(is_refused(R"({"pre_tokenizer": {"type": "Metaspace"}})", {"Metaspace"}));
    EXPECT_TRUE(is_refused(R"({"pre_tokenizer": null})", {"without a ByteLevel"}));
    EXPECT_TRUE(is_refused(R"({"decoder": {"type": "Fuse"}})", {"decoder Fuse"}));
    EXPECT_TRUE(is_refused(R"({"post_processor": {"type": "BertProcessing"}})", {"Bert"}));
}

TEST(Tokenizer, RefusesPatternsThatItWouldMisread) {
    for (const char* pattern : {"(", "[a-z&&[^b]]", "a{1,3}+"}) {
        const std::string keys = fmt::format(
            R"({{"pre_tokenizer": {{"type": "Sequence", "pretokenizers": [
                {{"type": "Split", "behavior": "Isolated", "pattern": {{"Regex": "{}"}}}},
                {{"type": "ByteLevel", "add_prefix_space": false}}]}}}})",
            pattern);
        EXPECT_TRUE(is_refused(keys.c_str(), {"tokenizer.json", pattern}));
    }
}

TEST(Tokenizer, StopsAPatternThatRunsAwayButNotALongRun) {
    const Tokenizer tokenizer = changed_tokenizer("glm", Json::parse(R"({"tokenizer.json": {
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
            {"type": "Split", "behavior": "Removed", "pattern": {"Regex": "(a|aa)+$|\\s*[\\r\\n]|\\s+"}},
            {"type": "ByteLevel", "add_prefix_space": false}]}}})"));
    EXPECT_TRUE(fails_with([&] { tokenizer.encode(repeated("a", 36) + "!", false); }, {"limit"}));
    EXPECT_EQ(tokenizer.encode(std::string(11'000'000, ' '), false), Ids());
}

TEST(Tokenizer, NamesTheDamageInAFile) {
    EXPECT_TRUE(is_refused(R"({"model": {"type": "BPE", "vocab": {"a": 16000000}}})",
                           {"id 16000000", "only 1 tokens"}));
    EXPECT_TRUE(is_refused(R"({"model": {"vocab": {"a": 0}, "merges": ["a a"]}})",
                           {"tokenizer.json", "\"aa\"", "lacks"}));
    EXPECT_TRUE(is_refused(R"({"model": {"merges": ["a b", ["a"]]}})", {"merge 2"}));
    EXPECT_TRUE(is_refused(R"({"model": {"merges": [["a", ["b"]]]}})", {"merge 1"}));
    EXPECT_TRUE(is_refused(R"({"model": {"vocab": {"a": {}}}})", {"\"a\" has no number"}));
    EXPECT_TRUE(is_refused(R"({"model": {"vocab": {"a": 4000000000}}})", {"4000000000"}));
    EXPECT_TRUE(is_refused(R"({"added_tokens": [{"id": 1}]})", {"tokenizer.json", "content"}));
    EXPECT_TRUE(fails_with(
        [] {
            changed_tokenizer("glm", Json::parse(R"({"tokenizer_config.json": {"eos_token": 5}})"));
        },
        {"tokenizer_config.json", "malformed"}));

    const TempFolder folder;
    const auto load = [&] { return Tokenizer(folder.path()); };
    EXPECT_TRUE(fails_with(load, {"tokenizer.json", "No such file"}));
    folder.write("tokenizer.json", R"({"model": {"vocab": {"a")");
    EXPECT_TRUE(fails_with(load, {"tokenizer.json", "not valid JSON"}));
    folder.write("tokenizer.json", std::string(1000, '['));
    EXPECT_TRUE(fails_with(load, {"tokenizer.json", "nested"}));
}

}  // namespace
}  // namespace halfbyte
