// What reading a request costs, by the allocator's own count.

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "base/parse_json.h"
#include "server/anthropic/anthropic.h"
#include "server/fields/request_body.h"
#include "server/openai/openai.h"
#include "server/routes.h"
#include "support/errors.h"
#include "support/heap_watch.h"
#include "support/scripted_model.h"
#include "text/chat_template.h"
#include "text/dialects/dialect.h"

namespace halfbyte {
namespace {

constexpr std::size_t kMegabyte = 1'000'000;

/// What any request takes besides, whatever its size.
constexpr std::int64_t kFixedBytes = 64 << 10;

std::string repeated(std::string_view piece, std::size_t times) {
    std::string text;
    for (std::size_t i = 0; i < times; ++i) {
        text += piece;
    }
    return text;
}

std::string list_of(const std::string& item, std::size_t count) {
    return "[" + repeated(item + ",", count - 1) + item + "]";
}

std::string object_of(std::string_view value, int count) {
    std::string text = "{";
    for (int key = 0; key < count; ++key) {
        text += fmt::format(R"("{:x}":{},)", key, value);
    }
    text.back() = '}';
    return text;
}

std::string chat_of(std::string_view text, std::string_view more = "") {
    return fmt::format(R"({{"max_tokens":1,"messages":[{{"role":"user","content":"{}"{}}}]}})",
                       text, more);
}

std::string call_with(const std::string& arguments) {
    return Json::parse(R"({"role":"assistant","tool_calls":[{"id":"c","type":"function"}]})")
        .patch({{{"op", "add"},
                 {"path", "/tool_calls/0/function"},
                 {"value", {{"name", "f"}, {"arguments", arguments}}}}})
        .dump();
}

class Reading : public testing::Test {
protected:
    Reading() {
        model.served.chat_template = &*chat_template;
        model.served.markup = detect_markup(*chat_template);
        chat_template->traits();
        requester.reservation().resize(1, "the tenant's entry");
    }

    /// Returns the refusal, or nothing. No byte may be allocated before it is reserved.
    template <class Reader>
    std::string read(const std::string& text, Reader reader) {
        std::int64_t uncounted = 0;
        std::string refusal;
        {
            HeapWatch heap;
            heap.on_allocation = [&] {
                uncounted =
                    std::max(uncounted, heap.held - static_cast<std::int64_t>(budget->held()));
                if (heap.allocations == leaves_at) {
                    leaving.request_stop();
                }
            };
            try {
                RequestBody body(text, limits, requester);
                reader(body.root(), model.served, limits);
            } catch (const Error& error) {
                refusal = error.what();
            }
            peak = heap.peak;
            allocations = heap.allocations;
        }
        EXPECT_LE(uncounted, kFixedBytes) << text.substr(0, 100);
        EXPECT_EQ(budget->held(), 0);
        return refusal;
    }

    std::string parse(const std::string& text) {
        return read(text, [](const Field&, const ServedModel&, const Limits&) {});
    }

    ScriptedModel model;
    std::optional<ChatTemplate> chat_template = ChatTemplate::load("models/tiny-glm");
    Limits limits;
    std::shared_ptr<MemoryBudget> budget =
        std::make_shared<MemoryBudget>(limits.buffered_bytes, true);
    std::stop_source leaving;
    Requester requester{"ann", budget, leaving.get_token()};

    std::int64_t leaves_at = -1;
    std::int64_t peak = 0;
    std::int64_t allocations = 0;
};

TEST_F(Reading, ParsingTakesAtMostTenTimesTheBody) {
    const std::string nest = repeated("[", 100) + repeated("]", 100);
    for (const auto& [value, outcome] : {
             std::pair{list_of("0", kMegabyte), ""},
             {list_of(R"({"role":"user","content":""})", 40'000), ""},
             {object_of("0", 150'000), ""},
             {'"' + repeated("x", kMegabyte) + '"', ""},
             {list_of("[]", 400'000), "--max-json-growth"},
             {list_of("{}", 400'000), "--max-json-growth"},
             {list_of(R"("")", 400'000), "--max-json-growth"},
             {list_of(R"({"":0})", 200'000), "--max-json-growth"},
             {list_of(nest, 5000), "--max-json-growth"},
             {repeated("\n", kMegabyte) + "?", "--max-json-growth"},
             {repeated("[", kMegabyte), "--max-json-depth"},
             {list_of("0", 500'000) + "?", "not valid JSON"},
         }) {
        const std::string text = R"({"a":)" + value + "}";
        const std::string refusal = parse(text);
        EXPECT_TRUE(mentions(refusal, {outcome}));
        EXPECT_EQ(refusal.empty(), *outcome == '\0') << refusal;
        EXPECT_LE(peak, 10 * std::ssize(text)) << text.substr(0, 40);
    }
}

TEST_F(Reading, ASmallBodyMayBeDense) {
    EXPECT_EQ(parse(R"({"a":)" + list_of(R"("")", 50'000) + "}"), "");
}

TEST(ParsedJson, KeepsTheLastValueOfARepeatedKeyAmongMany) {
    std::string text = object_of("1", 20);
    text.replace(text.size() - 1, 1, R"(,"3":[2],"3":{"\"}":"],"}})");
    const Json json = parse_json(text);
    EXPECT_EQ(json.size(), 20);
    EXPECT_EQ(json["3"].dump(), R"({"\"}":"],"})");
    EXPECT_EQ(parse_json("{/* } */" + text.substr(1), {.comments = true}), json);
}

TEST_F(Reading, DenseValuesAreNotCopiedIntoATemplate) {
    for (const std::string& text : {
             chat_of("hi", R"(,"a":)" + list_of("0", 600'000)),
             R"({"messages":[)" + call_with(R"({"a":)" + list_of("[]", 400'000) + "}") + "]}",
         }) {
        EXPECT_TRUE(mentions(read(text, openai::read_chat), {"--max-json-growth"}));
        EXPECT_LE(peak, 10 * std::ssize(text));
    }
}

TEST_F(Reading, AListIsWalkedWithoutAListOfItsNames) {
    const std::string text = R"({"input":"hi","include":)" + list_of("0", 500'000) + "}";
    EXPECT_TRUE(mentions(read(text, openai::read_response), {"include[0]"}));
    EXPECT_LE(peak, 10 * std::ssize(text));
}

TEST_F(Reading, WhatUsersReallyBringPassesAndIsCounted) {
    const std::string turn =
        call_with(R"({"k":1})") + R"(,{"role":"tool","tool_call_id":"c","content":"ok"})";
    const std::string schema = R"({"properties":)" + object_of(R"({"type":"string"})", 200) + "}";
    std::string tools;
    for (int tool = 0; tool < 200; ++tool) {
        tools += fmt::format(R"({}{{"function":{{"name":"f{}","parameters":{}}}}})",
                             tool > 0 ? "," : "", tool, schema);
    }
    for (const std::string& text : {
             R"({"messages":)" + list_of(turn, 10'000) + "}",
             R"({"messages":[{"role":"user","content":"hi"}],"tools":[)" + tools + "]}",
             chat_of(repeated("a b ", 300'000)),
         }) {
        EXPECT_EQ(read(text, answer_tokenize), "");
    }
}

TEST_F(Reading, EveryStageReservesBeforeItSpends) {
    const std::string word = repeated("the", 100'000);
    const std::string words = repeated("the cat\\n\\u0001", 30'000);
    for (const std::string& text : {word, words, repeated("<|user|>", 30'000)}) {
        EXPECT_EQ(read(chat_of(text), anthropic::count_tokens), "");
        EXPECT_EQ(read(chat_of(text), answer_apply_template), "");
        EXPECT_EQ(read(R"({"prompt":")" + text + "\"}", answer_tokenize), "");
    }
    EXPECT_EQ(read(R"({"tokens":)" + list_of("320", 100'000) + "}", answer_detokenize), "");
    EXPECT_EQ(read(chat_of("hi", R"(,"a":)" + object_of("[0,{}]", 30'000)), openai::read_chat), "");
}

TEST_F(Reading, WhatCanNeverFitIsRefusedByTheBudgetsName) {
    budget->set_bytes(4 * kMegabyte);
    EXPECT_TRUE(mentions(read(chat_of(repeated("x", 200'000)), anthropic::count_tokens),
                         {"tokenizing", "--max-buffered-bytes"}));
    EXPECT_LE(peak, 4 * kMegabyte);
}

TEST_F(Reading, APromptThatIsFarTooLongIsNotAllTokenized) {
    const std::string text = repeated("\xC2\xA1 ", 500'000);
    EXPECT_TRUE(mentions(read(chat_of(text), openai::read_chat),
                         {"maximum context length is 60000", "or more", "--context-length"}));
    EXPECT_TRUE(mentions(read(chat_of(text), anthropic::read_messages),
                         {"prompt is too long: ", " tokens > 59999 maximum", "not counted"}));

    const std::string word = repeated("x", kMegabyte);
    HeapWatch heap;
    EXPECT_THROW(tiny_tokenizer().encode(word, false, "", requester, 1000), TooManyTokens);
    EXPECT_LE(heap.peak, kFixedBytes);
}

TEST_F(Reading, EndsSoonAfterTheClientLeavesAtAnyStage) {
    const std::string text =
        R"({"messages":)" + list_of(R"({"role":"user","content":"hi"})", 10'000) + "}";
    ASSERT_EQ(read(text, answer_tokenize), "");
    const std::int64_t whole = allocations;

    for (const int percent : {1, 10, 25, 40, 55, 70, 85}) {
        leaving = {};
        requester.left = leaving.get_token();
        leaves_at = whole * percent / 100;
        EXPECT_EQ(read(text, answer_tokenize), Abandoned().what()) << percent;
        EXPECT_LE(allocations - leaves_at, whole / 10) << percent;
    }
}

TEST_F(Reading, OneLongWordOrStringEndsToo) {
    leaving.request_stop();
    const std::string word = repeated("x", 100'000);
    EXPECT_THROW(tiny_tokenizer().encode(word, false, "", requester, kNoLimit), Abandoned);
    EXPECT_THROW(parse_json('"' + word + '"', {}, requester), Abandoned);
}

}  // namespace
}  // namespace halfbyte
