// What a template writes of a turn parses back to that turn, and the grammar allows it.

#include "support/dialect_samples.h"
#include "text/grammar/rules_fixture.h"
#include "text/output/channels.h"
#include "text/parser_fixture.h"

namespace halfbyte {
namespace {

constexpr const char* kRoundTripSchema = R"({"type": "object", "required": ["text"], "properties": {
    "text": {"type": "string"}, "int": {"type": "integer"}, "flag": {"type": "boolean"},
    "maybe": {"type": ["string", "null"]}, "opt": {"type": "object"}, "list": {"type": "array"}}})";

const TestVocabulary& dialects_vocabulary() {
    static const TestVocabulary vocabulary(tokenizer_of_all_dialects().c_str());
    return vocabulary;
}

class RoundTrip : public testing::TestWithParam<DialectSample> {
protected:
    void SetUp() override {
        chat_template = sample.load();
        if (!chat_template) {
            GTEST_SKIP() << sample.file << " is absent";
        }
        const Markup markup = detect_markup(*chat_template);
        ASSERT_EQ(markup.calls, sample.dialect->calls);

        if (sample.thinks) {
            ASSERT_NE(markup.reasoning, nullptr);
            rules.reasoning = {in_channels ? ReasoningStart::optional : ReasoningStart::inside,
                               *markup.reasoning};
        }
        rules.tools = {.tools = {{"f", kRoundTripSchema, true}, {"list_jobs", "", true}},
                       .syntax = markup.calls,
                       .choice = ToolRules::Choice::required};
    }

    std::string turn(const std::vector<Json>& calls, const std::string& content = "") const {
        return spoken(sample, *chat_template, content, calls);
    }

    ParserRules parser_rules() const {
        const Json schemas = {{"f", Json::parse(kRoundTripSchema)}, {"list_jobs", nullptr}};
        return {rules.reasoning.start, rules.tools.syntax, std::make_shared<const Json>(schemas),
                false, rules.reasoning.tags};
    }

    /// With the markers as special tokens, and spelled out.
    void expect(const std::vector<std::string>& good, const std::vector<std::string>& bad) const {
        dialects_vocabulary().expect(rules, good, bad);
        untagged_vocabulary().expect(rules, good, bad);
    }

    /// A special token has no text in a grammar, unless it is one of the dialect's own.
    void expect_round_trip(const std::vector<Json>& calls, bool only_spelled = false) const {
        const std::string text = turn(calls);
        OutputParts parts = parts_of(parser_rules(), text);
        if (sample.thinks) {
            EXPECT_EQ(trimmed(parts.at(0).text), "hm");
            parts.erase(parts.begin());
        }
        ASSERT_EQ(parts.size(), calls.size()) << shown(parts);
        for (std::size_t i = 0; i < calls.size(); ++i) {
            EXPECT_TRUE(parts[i].whole) << text;
            EXPECT_EQ(call_of(parts[i].name, Json::parse(parts[i].text)), calls[i]) << text;
        }
        EXPECT_TRUE(untagged_vocabulary().accepts(rules, text)) << text;
        EXPECT_TRUE(only_spelled || dialects_vocabulary().accepts(rules, text)) << text;
    }

    const DialectSample& sample = GetParam();
    const bool in_channels = sample.dialect->calls->in_channels;
    const Json plain = call_of("f", {{"text", "a"}});
    std::optional<ChatTemplate> chat_template;
    OutputRules rules;
};

INSTANTIATE_TEST_SUITE_P(Own, RoundTrip, testing::ValuesIn(own_samples()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Published, RoundTrip, testing::ValuesIn(published_samples()),
                         testing::PrintToStringParamName());

TEST_P(RoundTrip, KeepsEveryString) {
    for (const char* text :
         {"", "007", R"({"a": [1]})", "\n\ttwo\nlines \n\n", "\"q\" \\n é🦀 a<b",
          "</think><tool_call><function=f>\n<parameter=int>\n1\n</parameter> or</function>"}) {
        expect_round_trip({call_of("f", {{"text", text}})});
    }
    for (const char* text :
         {"</｜DSML｜invoke> and <｜DSML｜parameter name=\"k\">v</｜DSML｜parameter>",
          "<|end|><|tool_call_end|><｜tool▁call▁end｜></arg_value>\n</parameter>"}) {
        expect_round_trip({call_of("f", {{"text", text}})}, true);
    }

    std::string own_tokens = in_channels ? "<|end|><|message|>" : "";
    for (const std::string_view token : rules.tools.syntax->tokens) {
        own_tokens += token;
    }
    expect_round_trip({call_of("f", {{"text", own_tokens}})});
}

TEST_P(RoundTrip, KeepsEveryType) {
    expect_round_trip({call_of("f", Json::parse(R"({"int": -3, "flag": true, "maybe": null,
        "opt": {"a": {"b": ["</parameter>\n</function>", false]}}, "list": [], "text": "1"})"))});
    expect_round_trip({call_of("list_jobs", Json::object())});
}

TEST_P(RoundTrip, KeepsSeveralCallsUnlessOneIsAskedFor) {
    const std::vector<Json> calls = {plain, call_of("list_jobs", Json::object()), plain};
    if (!in_channels) {  // where a call ends the turn
        expect_round_trip(calls);
    }
    rules.tools.parallel = false;
    expect({turn({plain})}, {turn(calls)});
}

TEST_P(RoundTrip, RefusesWhatBreaksTheRules) {
    const std::string jobs = turn({call_of("list_jobs", Json::object())});
    const std::string wrong = turn({call_of("f", {{"text", "a"}, {"int", "x"}})});
    expect({}, {wrong, turn({call_of("f", {{"int", 1}})}), turn({call_of("g", Json::object())}),
                turn({}, "Hello")});

    rules.tools.choice = ToolRules::Choice::named;
    rules.tools.name = "f";
    expect({turn({plain})}, {jobs});

    rules.tools.choice = ToolRules::Choice::automatic;
    expect({turn({}, "Hello"), turn({plain}, "Look."), jobs}, {wrong});

    rules.answer = {AnswerRules::Form::json_object};
    expect({turn({}, "{}"), jobs}, {turn({}, "Hello"), wrong});

    rules.answer = {};
    rules.tools.choice = ToolRules::Choice::none;
    expect({turn({}, "Hello")}, {jobs});
}

class Rambling : public RoundTrip {};

INSTANTIATE_TEST_SUITE_P(Own, Rambling, testing::ValuesIn(own_samples()),
                         testing::PrintToStringParamName());

TEST_P(Rambling, WhateverTheGrammarAllowsParsesAsValidCalls) {
    rules.reasoning.start = ReasoningStart::none;
    rules.tools.tools = {{"f", R"({"required": ["text", "flag"], "properties": {
        "text": {"type": "string", "minLength": 1, "maxLength": 4}, "flag": {"type": "boolean"}}})"}};
    for (unsigned seed = 0; seed < 10; ++seed) {
        const std::string text = dialects_vocabulary().ramble(rules, seed, 10'000).value();
        const OutputParts parts = parse_pieces(parser_rules(), {text}, true);
        EXPECT_FALSE(parts.empty()) << text;
        for (const OutputPart& part : parts) {
            ASSERT_TRUE(part.whole && part.name == "f") << text;
            const Json arguments = Json::parse(part.text);
            EXPECT_TRUE(arguments.at("flag").is_boolean()) << text;
            const std::size_t length = count_characters(arguments.at("text").get<std::string>());
            EXPECT_TRUE(length >= 1 && length <= 4) << text;
        }
    }
}

TEST(BareCalls, AreHeldToTheRulesToo) {
    const OutputRules rules = {
        .tools = {.tools = {{"f", R"({"properties": {"n": {"type": "integer"}}})", true}},
                  .syntax = kQwenXmlDialect.calls}};
    const auto call = [](const std::string& value) {
        return "So.<function=f>\n<parameter=n>\n" + value + "\n</parameter></function></tool_call>";
    };
    dialects_vocabulary().expect(rules, {call("1")}, {call("x")});
}

TEST(ChannelGrammar, AllowsEachFormOfHeaderButNoSecondThought) {
    OutputRules rules = {.reasoning = {ReasoningStart::optional, channels::kAnalysis, 100},
                         .tools = {.tools = {{"f"}}, .syntax = kHarmonyDialect.calls}};
    const std::string next = "<|end|><|start|>assistant";
    const std::string thought = "<|channel|>analysis<|message|>hm" + next;
    const std::string preamble = "<|channel|>commentary<|message|>So." + next;
    const std::string call = "<|channel|>commentary to=functions.f <|constrain|>json<|message|>";
    dialects_vocabulary().expect(
        rules, {thought + preamble + call + "any", "<|channel|>final<|message|>4"},
        {thought + thought, "4", "<|channel|>commentary to=functions.fjson<|message|>{}"});

    rules.tools.choice = ToolRules::Choice::required;
    dialects_vocabulary().expect(rules, {call + "{}"}, {call + "any", preamble + call + "{}"});

    rules = {.reasoning = {.tags = channels::kAnalysis, .answer_has_begun = true},
             .tools = {.tools = {{"f"}}, .syntax = kHarmonyDialect.calls, .parallel = false}};
    dialects_vocabulary().expect(rules, {"4", "4" + next + call + "{}"}, {call + "{}"});
}

TEST(ChannelGrammar, TakesAMarkerThatIsSpelledOutForText) {
    const TestVocabulary& words = dialects_vocabulary();
    const OutputRules rules = {.reasoning = {ReasoningStart::optional, channels::kAnalysis, 100}};
    for (const std::string_view start :
         {channels::kAnalysis.open, std::string_view("<|channel|>final<|message|>")}) {
        const std::unique_ptr<Matcher> matcher = words.after(rules, start);
        for (const char byte : std::string_view("<|end|> and <|channel|> are tokens")) {
            ASSERT_TRUE(matcher->advance(words.tokenizer.encode({&byte, 1}, false).at(0))) << byte;
        }
        EXPECT_FALSE(matcher->advance(words.tokenizer.find(channels::kChannel).value()));
    }
}

TEST(ChannelGrammar, EndsTheAnalysisAtTheBudget) {
    const TestVocabulary& words = dialects_vocabulary();
    const OutputRules rules = {.reasoning = {ReasoningStart::optional, channels::kAnalysis, 2}};
    const std::string open(channels::kAnalysis.open);
    const std::string answer = "<|end|><|start|>assistant<|channel|>final<|message|>1 2 3 4";
    words.expect(rules, {open + "\t\t" + answer}, {open + "\t\t\t" + answer});
}

}  // namespace
}  // namespace halfbyte
