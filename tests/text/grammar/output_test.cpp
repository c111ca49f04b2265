#include "text/grammar/rules_fixture.h"

namespace halfbyte {
namespace {

using Choice = ToolRules::Choice;
using Start = ReasoningStart;

const ToolRule kCat = {"cat",
                       R"({"type":"object","required":["p"],"properties":{"p":{"type":"string"},
                           "n":{"type":"integer"},"as":{"enum":["a \"b\"",null]}}})",
                       true};
const ToolRule kJobs = {"jobs"};

std::string argument(const std::string& key, const std::string& value) {
    return "<arg_key>" + key + "</arg_key><arg_value>" + value + "</arg_value>";
}

std::string call(const std::string& body) {
    return "<tool_call>" + body + "</tool_call>";
}

const std::string kCatCall = call("cat" + argument("p", "a"));

OutputRules tool_rules(Choice choice) {
    return {.tools = {.tools = {kCat, kJobs}, .syntax = kGlmDialect.calls, .choice = choice}};
}

class Output : public testing::TestWithParam<bool> {
protected:
    const TestVocabulary& words = GetParam() ? tagged_vocabulary() : untagged_vocabulary();
};

INSTANTIATE_TEST_SUITE_P(MarkersAreTokens, Output, testing::Bool());

TEST_P(Output, IsFreeWithoutRules) {
    EXPECT_FALSE(words.compiler.compile(
        {.reasoning = {Start::inside}, .tools = {{kJobs}, kGlmDialect.calls}}));
    EXPECT_FALSE(words.compiler.compile({.reasoning = {.budget = 3}}));
}

TEST_P(Output, HasItsFormAfterReasoning) {
    OutputRules rules = regex_rules("yes|no");
    rules.reasoning.start = Start::inside;
    words.expect(rules, {"hm </thin yes</think>no", "</think>\n\nyes"},
                 {"yes", "hm</think>", "hm</think>Sure</think>yes", "</think>\n\n\nyes"});

    rules.reasoning.start = Start::optional;
    words.expect(rules, {"yes", "\n<think>hm</think>no"}, {"hm</think>no", "\nyes", "<think>no"});
}

TEST_P(Output, ClosesReasoningAtTheBudget) {
    for (const Start start : {Start::inside, Start::optional}) {
        for (const int budget : {0, 3}) {
            const auto matcher = words.after({.reasoning = {.start = start, .budget = budget}},
                                             start == Start::optional ? "\n<think>" : "");
            const TokenId word = *words.tokenizer.find("a");
            for (int i = 0; i < budget; ++i) {
                EXPECT_FALSE(matcher->masks({}).at(0));
                matcher->advance(word);
            }
            for (const TokenId forced : words.tokenizer.encode("</think>", false)) {
                const SharedMask mask = matcher->masks({}).at(0);
                for (TokenId token = 0; token < words.size; ++token) {
                    ASSERT_EQ(allows(mask, token), token == forced);
                }
                matcher->advance(forced);
            }
            EXPECT_EQ(matcher->masks(std::vector(9, word)), std::vector<SharedMask>(10));
        }
    }
}

TEST_P(Output, HasNoBudgetOutsideReasoning) {
    words.expect({.reasoning = {.start = Start::optional, .budget = 1}}, {"a <think> b c d e"}, {});
    words.expect({.reasoning = {.start = Start::inside, .budget = 9}},
                 {"a</think>b c d e f g h i j"}, {});
}

TEST_P(Output, RequiredCallsAreInGlmSyntaxAndMayEnd) {
    OutputRules rules = tool_rules(Choice::required);
    words.expect(
        rules,
        {kCatCall, call("jobs"), kCatCall + "\n" + kCatCall,
         call("cat" + argument("p", "\tif a<b: \"\\\n") + argument("n", "3") +
              argument("as", "a \"b\"")),
         call("cat\n<arg_key>p</arg_key>\n<arg_value></arg_value>\n")},
        {"", "hello", kCatCall + "bye", call("cat"), call("dog"), call("jobs" + argument("p", "a")),
         call("cat" + argument("p", "a") + argument("n", "\"3\""))});

    rules.tools.parallel = false;
    words.expect(rules, {kCatCall}, {kCatCall + kCatCall});
}

TEST_P(Output, ArgumentsComeInAnyOrderAndOnceEach) {
    using Arguments = std::vector<std::pair<std::string, std::string>>;
    for (const CallSyntax* syntax :
         {kGlmDialect.calls, kQwenDialect.calls, kGraniteDialect.calls}) {
        const auto written = [&](const Arguments& arguments) {
            std::string tags;
            std::string json;
            for (const auto& [key, value] : arguments) {
                tags += argument(key, value);
                json += fmt::format(R"({}"{}": {})", json.empty() ? "" : ", ", key, value);
            }
            json = fmt::format(R"({{"name": "f", "arguments": {{{}}}}})", json);
            return syntax == kGraniteDialect.calls
                       ? "<|tool_call|>[" + json + "]"
                       : call(syntax == kGlmDialect.calls ? "f" + tags : json);
        };
        for (const bool strict : {false, true}) {
            const ToolRule tool = {"f", R"({"required":["b","c"],"properties":{"a":{"const":1},
                "b":{"const":2},"c":{"properties":{"x":{},"y":{}},"required":["x","y"]}}})",
                                   strict};
            const std::pair<std::string, std::string> a = {"a", "1"};
            const std::pair<std::string, std::string> b = {"b", "2"};
            const std::pair<std::string, std::string> c = {"c", R"({"y":1,"x":1})"};
            words.expect(
                {.tools = {.tools = {tool}, .syntax = syntax, .parallel = false}},
                {written({a, b, c}), written({c, b, a}), written({b, a, c}), written({c, b})},
                {written({c, a}), written({a, b, c, a}), written({b, c, b})});
        }
    }
}

TEST_P(Output, ManyArgumentsComeInAnyOrder) {
    std::string properties;
    std::string backwards;
    for (int i = 0; i < 100; ++i) {
        properties += fmt::format(R"({}"p{}":{{"const":0}})", i == 0 ? "" : ",", i);
        backwards.insert(0, argument(fmt::format("p{}", i), "0"));
    }
    OutputRules rules = tool_rules(Choice::required);
    rules.tools.tools = {{"f", R"({"properties":{)" + properties + "}}"}};
    words.expect(rules, {call("f" + backwards)}, {call("f" + backwards + argument("p99", "0"))});
}

TEST_P(Output, AValueMayHoldMarkers) {
    OutputRules rules = tool_rules(Choice::required);
    rules.reasoning.start = Start::inside;
    const auto cat = [](const std::string& value) {
        return "</think>" + call("cat" + argument("p", value));
    };
    words.expect(rules,
                 {cat("ends at </arg_value> always"), cat("</arg_value>"),
                  cat("<tool_call>f<arg_key>k</arg_key><arg_value></think></tool_call>")},
                 {cat("a</arg_value><arg_key>b"), cat("a</arg_value> \n</tool_call>b"),
                  cat("a</arg_value>n</arg_key>b")});

    rules.tools.tools = {{"cat", R"({"properties":{"p":{"type":"string","maxLength":13}}})"}};
    words.expect(rules, {cat("</arg_value>a")}, {cat("</arg_value>ab")});

    rules.tools.syntax = kQwenDialect.calls;
    words.expect(rules,
                 {"</think>" + call(R"({"name": "cat", "arguments": {"p": "</tool_call>"}})")}, {});
}

TEST_P(Output, NamedCallIsInJsonSyntax) {
    OutputRules rules = tool_rules(Choice::named);
    rules.tools.syntax = kQwenDialect.calls;
    rules.tools.name = "cat";
    const std::string good = call("\n{\"name\": \"cat\", \"arguments\": {\"p\": \"a\"}}\n");
    words.expect(rules, {good},
                 {good + good, kCatCall, call(R"({"name": "jobs", "arguments": {}})"),
                  call(R"({"name": "cat", "arguments": {"p": 1}})")});

    rules.tools.name = "dog";
    EXPECT_TRUE(is_refused(rules, {"'dog'", "not among the tools"}));
}

TEST_P(Output, CallsMayBeOneList) {
    OutputRules rules = tool_rules(Choice::required);
    rules.tools.syntax = kGraniteDialect.calls;
    const std::string cat = R"({"name": "cat", "arguments": {"p": "a"}})";
    const std::string wrong = R"({"name": "cat", "arguments": {"p": 1}})";
    const auto list = [](const std::string& calls) { return "<|tool_call|>[" + calls + "]"; };
    words.expect(rules, {list(cat), list(cat + ", " + cat)},
                 {list(""), list(wrong), list(cat + ", "), list(cat) + list(cat), kCatCall});

    rules.tools.parallel = false;
    words.expect(rules, {list(cat)}, {list(cat + ", " + cat)});

    rules.tools.choice = Choice::automatic;
    words.expect(rules, {"hello", "Look: " + list(cat), "<tool_call>[" + cat + "]"},
                 {list(wrong), "<tool_call>[" + wrong + "]"});

    rules.tools.choice = Choice::none;
    words.expect(rules, {"hello"}, {list(cat), "<tool_call>"});
}

TEST_P(Output, WithChoiceNoneHasNoCall) {
    OutputRules rules = tool_rules(Choice::none);
    words.expect(rules, {"a <tool> b"}, {"<tool_call>", "<<tool_call>"});
    rules.reasoning.start = Start::inside;
    words.expect(rules, {"a</think>b", "a"}, {"<tool_call>", "</think><tool_call>"});
}

TEST_P(Output, AutomaticCallsFollowStrictTools) {
    OutputRules rules = tool_rules(Choice::automatic);
    words.expect(rules, {"hello", "Look: " + kCatCall + " and " + call("jobs")},
                 {"Look: " + call("cat"), "<tool_call>cat"});

    rules.tools.parallel = false;
    words.expect(rules, {"Look: " + kCatCall}, {kCatCall + kCatCall});

    rules.answer = {AnswerRules::Form::json_object};
    words.expect(rules, {"{}", kCatCall}, {"hello", "{}" + kCatCall});
}

TEST_P(Output, OnlyStrictToolsAreRefused) {
    OutputRules rules = tool_rules(Choice::required);
    rules.tools.tools = {{"f", R"({"properties":{"a":{"type":"array","contains":{}}}})"}};
    words.expect(rules, {call("f" + argument("a", "[]"))}, {call("f" + argument("a", "1"))});

    rules.tools.tools[0].strict = true;
    EXPECT_TRUE(is_refused(rules, {"'contains' at #/properties/a of the parameters of 'f'"}));
}

TEST(ThinkingBudget, IsRefusedIfTheModelHasNoLogitForTheMarker) {
    const Tokenizer& tokenizer = tagged_vocabulary().tokenizer;
    const GrammarCompiler compiler(tokenizer, *tokenizer.find("</think>"));
    const OutputRules rules = {.reasoning = {.start = Start::inside, .budget = 0}};
    EXPECT_TRUE(fails_with([&] { compiler.compile(rules); }, {"no tokens for </think>"}));
}

TEST(SpelledMarkers, CountAsTheirTokensDo) {
    const TestVocabulary& words = tagged_vocabulary();
    const auto reads = [&](const OutputRules& rules, const std::string& first,
                           const std::string& rest) {
        const std::vector<TokenId> drafts = words.tokenizer.encode(rest, false);
        return words.after(rules, first)->masks(drafts).size() > drafts.size();
    };
    EXPECT_FALSE(reads(tool_rules(Choice::none), "<tool_", "call>"));
    EXPECT_FALSE(reads(tool_rules(Choice::required),
                       "<tool_call>cat<arg_key>p</arg_key><arg_value></arg_",
                       "value></tool_call>"));

    OutputRules rules = regex_rules("yes");
    rules.reasoning.start = Start::inside;
    EXPECT_TRUE(reads(rules, "</th", "ink>yes"));
    EXPECT_FALSE(reads(rules, "</th", "ink>no"));
}

}  // namespace
}  // namespace halfbyte
