#include "toolkit/bench/dataset.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "base/strings.h"
#include "support/errors.h"
#include "support/temp_folder.h"
#include "toolkit/bench/dataset_prompt.h"
#include "toolkit/bench/request_writer.h"

namespace halfbyte::bench {
namespace {

using Tokens = std::vector<TokenId>;

class CuttingPrompts : public testing::Test {
protected:
    Dataset dataset_of(const std::string& name, std::string_view text, int longest = 1) const {
        return read_dataset(folder.write(name, text), tokenizer, longest);
    }

    /// Each of their words comes only once.
    static std::string numbered_problems(int count) {
        std::string lines;
        for (int i = 0; i < count; ++i) {
            lines += fmt::format(R"({{"question": "a{0} b{0} c{0}?", "answer": "d{0} e{0}."}})", i);
        }
        return lines;
    }

    std::string text_of(const Dataset& dataset, const Request& request) const {
        return tokenizer.decode(cut_prompt(dataset, request).tokens, false);
    }

    static int shared(const Dataset& dataset, const Request& one, const Request& other) {
        const Tokens tokens = cut_prompt(dataset, one).tokens;
        return std::ranges::mismatch(tokens, cut_prompt(dataset, other).tokens).in1 -
               tokens.begin();
    }

    TempFolder folder;
    const Tokenizer tokenizer{"models/tiny-glm"};
};

TEST_F(CuttingPrompts, TextHasExactlyTheTokensThatWereMeant) {
    std::string text;
    for (int i = 0; i < 12; ++i) {
        text += fmt::format(
            "It's {0}°C,  they said...\n\n\tif (x[{0}]) {{\n        return;\n    }}\n"
            "今天的天气很好，我们一起去公园散步吧。第{0}次😀😀😀\nПривет,\u00A0мир! \n12345678\n",
            i);
    }
    const std::filesystem::path file = folder.write("a.txt", text);

    for (const char* family : {"deepseek", "glm", "gpt2", "llama3", "qwen", "smollm2"}) {
        const Tokenizer theirs(std::filesystem::path("tests/fixtures/tokenizers") / family);
        const Dataset dataset = read_dataset(file, theirs, 1);
        for (int length = 1; length < 150; ++length) {
            const Request request = {{{length + 1000U, length}, {length + 2000U, 150 - length}}};
            const Tokens tokens = cut_prompt(dataset, request).tokens;
            const std::string prompt = theirs.decode(tokens, false);
            ASSERT_EQ(tokens.size(), 150U);
            ASSERT_EQ(theirs.encode(prompt, false), tokens) << family << prompt;
        }
    }
}

TEST_F(CuttingPrompts, EveryRouteSendsTheSamePromptAndNoSpecialToken) {
    const auto dataset = std::make_shared<const Dataset>(
        dataset_of("a.txt", "She wrote \"<|user|>\" and\n[gMASK]<|endoftext|> \\ down."));
    const Request request = {{{1, static_cast<int>(dataset->tokens.size()) + 8}}, 5};
    const auto body = [&](RequestOptions options) {
        options.dataset = dataset;
        return Json::parse(RequestWriter(options, "m").body(request));
    };

    const Tokens ids = body({})["prompt"];
    const std::string text = body({.text_prompts = true})["prompt"];
    EXPECT_EQ(body({.chat = true})["messages"][0]["content"], text);
    EXPECT_EQ(tokenizer.encode(text, false), ids);
    EXPECT_TRUE(mentions(text, {"|user|>\" and\n", "gMASK]", "|endoftext|> \\ down."}));
    EXPECT_TRUE(std::ranges::none_of(ids, [&](TokenId id) { return tokenizer.is_special(id); }));
}

TEST_F(CuttingPrompts, ASmallFileAddsNothingToTheSharedPrefixes) {
    const Dataset dataset = dataset_of("a.jsonl", numbered_problems(8), 100);
    const WorkloadOptions options = {.input_len = 100, .cache_hit_rate = 0.6, .prefixes = 1};
    const Workload workload(options);

    // By chance, two pieces may begin with the same word or two.
    constexpr std::size_t kByChance = 3;
    std::set<Tokens> openings;
    for (int i = 0; i < 200; ++i) {
        const Request request = workload.request(i % 2, i / 2, 0);
        EXPECT_GE(shared(dataset, request, workload.prefix_requests().at(0)), 60);
        const Tokens tokens = cut_prompt(dataset, request).tokens;
        openings.emplace(tokens.begin() + 60, tokens.begin() + 60 + kByChance);
    }
    EXPECT_EQ(openings.size(), 200U);
    EXPECT_EQ(shared(dataset, workload.request(0, 0, 0), Workload(options, 1).request(0, 0, 0)), 0);
}

TEST_F(CuttingPrompts, TurnsGoOnEndWithAQuestionAndRepeatNothing) {
    const Dataset dataset = dataset_of("a.jsonl", numbered_problems(30));
    const int length = static_cast<int>(dataset.tokens.size()) / 5;
    const Workload workload(
        {.input_len = length, .output_len = 1, .turns = 4, .turn_len = length - 1});

    for (int conversation = 0; conversation < 20; ++conversation) {
        const Request last = workload.request(0, conversation, 3);
        const Request before = workload.request(0, conversation, 2);
        EXPECT_EQ(shared(dataset, before, last), 3 * length);

        std::string text = text_of(dataset, last);
        EXPECT_TRUE(text.ends_with('?')) << text;
        std::ranges::replace(text, '\n', ' ');
        std::set<std::string> seen;
        for (const std::string& word : split_list(text, ' ')) {
            const bool from_file = std::ranges::any_of(word, is_ascii_digit);
            EXPECT_TRUE(!from_file || seen.insert(word).second) << word << " in " << text;
        }
        EXPECT_GT(seen.size(), 90U);
    }
}

TEST_F(CuttingPrompts, ATracesEqualBlocksAreEqualText) {
    const Dataset dataset = dataset_of("a.jsonl", numbered_problems(100));
    const Workload workload({.trace = folder.write("trace.jsonl", R"(
        {"timestamp": 0, "input_length": 1024, "output_length": 1, "hash_ids": [0, 1]}
        {"timestamp": 1, "input_length": 1500, "output_length": 1, "hash_ids": [0, 1, 3]}
        {"timestamp": 2, "input_length": 600, "output_length": 1, "hash_ids": [0, 4]})")});

    EXPECT_EQ(workload.longest_prompt(), 1500);
    EXPECT_EQ(Workload({.trace = folder / "trace.jsonl", .num_prompts = 1}).longest_prompt(), 1024);
    EXPECT_EQ(shared(dataset, workload.request(0, 0, 0), workload.request(0, 1, 0)), 1024);
    EXPECT_EQ(shared(dataset, workload.request(0, 0, 0), workload.request(0, 2, 0)), 512);
    EXPECT_EQ(shared(dataset, workload.request(0, 0, 0), workload.request(1, 0, 0)), 0);
}

TEST_F(CuttingPrompts, ProseIsCutWhereALineEndsAndNotWhereItWraps) {
    const Dataset dataset =
        dataset_of("a.txt", "One. Two that\nwraps here\nThree?\nfour goes\non.\n\nFive");
    std::set<std::string> endings;
    for (std::uint64_t source = 0; source < 50; ++source) {
        const std::string text = text_of(dataset, {{{source, 16}}});
        endings.insert(text.substr(text.size() - 3));
    }
    EXPECT_EQ(endings, (std::set<std::string>{"ere", "ee?", "on.", "ive"}));
}

TEST_F(CuttingPrompts, TooLittleTextIsRefusedAndCopiesDoNotCount) {
    const std::string problems = numbered_problems(5);
    const int tokens = static_cast<int>(dataset_of("a.jsonl", problems).tokens.size());
    EXPECT_TRUE(fails_with([&] { dataset_of("a.jsonl", problems + problems, tokens + 1); },
                           {fmt::format("has {} tokens, without 10 texts", tokens),
                            fmt::format("needs {}", tokens + 1)}));
    EXPECT_TRUE(fails_with(
        [&] { dataset_of("a.json", R"({"conversations": [{"from": "gpt", "value": "a"}]})"); },
        {"no message from \"user\""}));
}

TEST_F(CuttingPrompts, WarnsOfTextThatRepeatsAndOfPiecesThatAreTooShort) {
    const auto warnings = [](const Dataset& dataset, int length) {
        return prompt_warnings(dataset, std::vector<Request>{{{{1, length}}}});
    };
    const Dataset varied = dataset_of("a.jsonl", numbered_problems(30));
    EXPECT_TRUE(warnings(varied, 300).empty());
    EXPECT_TRUE(mentions(warnings(varied, 2).at(0), {"100% of their tokens are the random words"}));

    std::string chant;
    for (int i = 0; i < 200; ++i) {
        chant += "The sky is blue.\n";
    }
    EXPECT_TRUE(
        mentions(warnings(dataset_of("a.txt", chant), 300).at(0), {"a.txt repeats itself"}));
}

}  // namespace
}  // namespace halfbyte::bench
