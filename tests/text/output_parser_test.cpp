#include "text/output/output_parser.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <random>

#include "text/dialects/dialect.h"
#include "text/parser_fixture.h"

namespace halfbyte {
namespace {

std::string tagged(std::string_view key, std::string_view value) {
    return fmt::format("<arg_key>{}</arg_key><arg_value>{}</arg_value>", key, value);
}

/// The JSON that a value becomes.
std::string typed(std::string_view key, std::string_view value, std::string_view tool = "f") {
    const std::string call =
        parsed(rules_for(kGlmDialect.calls),
               fmt::format("<tool_call>{}{}</tool_call>", tool, tagged(key, value)));
    const std::size_t start = call.find(':') + 1;
    return call.substr(start, call.size() - start - 2);
}

TEST(GlmCalls, StringsAreKeptByteForByte) {
    for (const char* text :
         {"20_26", "007", "1e3", "[1]", "null", "\tif a<b:\n", " x ", "\"q\"", "", "a\\n\r\x01",
          "é🦀", "</arg_val", "<tool_call></think></tool_call>"}) {
        EXPECT_EQ(Json::parse(typed("text", text)), text);
    }
}

TEST(GlmCalls, AStringMayHoldItsOwnClosingTag) {
    for (const std::string text :
         {"ends at </arg_value> always", "</arg_value>", "a</arg_value>\n",
          "</arg_value></arg_value>é", "</arg_value> <arg_ke", "</arg_value></tool_call",
          "</arg_value>other</arg_key>", "</arg_value>, <arg_key>", "</arg_value>.",
          "</arg_value></arg_key>", "a</tool_call>", "</tool_call></tool_call>b"}) {
        EXPECT_EQ(Json::parse(typed("text", text)), text);
        EXPECT_EQ(Json::parse(typed("unknown", text)), text);
        EXPECT_EQ(
            parsed(rules_for(kGlmDialect.calls), "<tool_call>f" + tagged("text", text) + "\n" +
                                                     tagged("int", "1") + "</tool_call>"),
            R"([f{"text":)" + Json(text).dump() + R"(,"int":1}])");
    }
    EXPECT_EQ(typed("int", "3</arg_value>"), "3");
}

TEST(GlmCalls, AMissingOrStrayTagLosesNothing) {
    const std::string milk = R"(f{"text":"buy milk"})";
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"f<arg_key>text</arg_key>buy milk</arg_value>", milk},
        {"f\n<arg_key>text</arg_key>\nbuy milk</arg_value>\n", milk},
        {"f<arg_key>text</arg_key>\n <b></arg_value>", R"(f{"text":"\n <b>"})"},
        {"f<arg_key>text</arg_key></arg_value>", R"(f{"text":""})"},
        {"f<arg_key>int</arg_key>7</arg_value><arg_key>list</arg_key>[1]</arg_value>",
         R"(f{"int":7,"list":[1]})"},
        {"f<arg_key>text<arg_value>buy milk</arg_value>", milk},
        {"f<arg_key>text</arg_value><arg_value>buy milk</arg_value>", milk},
        {"f<arg_key>text</arg_key></arg_key><arg_value>buy milk</arg_value>", milk},
        {"ftext</arg_key><arg_value>buy milk</arg_value>", milk},
        {"f\ntext</arg_key>\n<arg_value>buy milk</arg_value>", milk},
        {"ftext</arg_key>buy milk</arg_value>", milk},
        {"f</arg_value>" + tagged("text", "buy milk"), milk},
        {"f" + tagged("text", "a") + "int</arg_key><arg_value>1</arg_value>",
         R"(f{"text":"a","int":1})"},
        {"f<arg_key>text</arg_key>" + tagged("int", "1"), R"(f{"text":null,"int":1})"},
        {"f" + tagged("text", "a") + "," + tagged("int", "1"), R"(f{"text":"a","int":1})"},
        {"f" + tagged("text", "a") + "</arg_key>" + tagged("int", "1"), R"(f{"text":"a","int":1})"},
        {"f" + tagged("text", "buy milk") + ".\n", milk},
        {"f" + tagged("text", "buy milk") + "</arg_key>", milk},
        {"f<arg_key>text</arg_key><arg_value>buy milk", milk},
        {"list_jobs</arg_value>", "list_jobs{}"},
        {"list_jobs</arg_key>", "list_jobs{}"},
    };
    for (const auto& [text, call] : cases) {
        EXPECT_EQ(parsed(rules_for(kGlmDialect.calls), "<tool_call>" + text + "</tool_call>"),
                  "[" + call + "]");
    }
}

TEST(GlmCalls, ANameThatRunsIntoAKeyIsSplitByTheSchemas) {
    ParserRules rules = rules_for(kGlmDialect.calls);
    rules.schemas = std::make_shared<const Json>(Json::parse(R"({
        "read": {"properties": {"all_lines": {}}}, "readall": {"properties": {"path": {}}}})"));
    const auto call = [&](const std::string& start) {
        return parsed(rules,
                      "<tool_call>" + start + "</arg_key><arg_value>1</arg_value></tool_call>");
    };
    EXPECT_EQ(call("readall_lines"), R"([read{"all_lines":1}])");
    EXPECT_EQ(call("readallpath"), R"([readall{"path":1}])");
}

TEST(GlmCalls, AValueThatIsNestedTooDeeplyIsAString) {
    const std::string deep =
        R"({"a":)" + std::string(200'000, '[') + std::string(200'000, ']') + R"(,"b":1})";
    const OutputParts parts = OutputParser(rules_for(kGlmDialect.calls))
                                  .push("<tool_call>f" + tagged("any", deep) + "</tool_call>");
    EXPECT_EQ(Json::parse(parts.at(0).text)["any"], deep);
}

TEST(GlmCalls, OtherValuesAreTypedByTheSchema) {
    EXPECT_EQ(typed("int", "3"), "3");
    EXPECT_EQ(typed("int", " 123456789012345678901234567890\n"), "123456789012345678901234567890");
    EXPECT_EQ(typed("flag", "false"), "false");
    EXPECT_EQ(typed("list", "null"), "null");
    EXPECT_EQ(typed("list", R"(["</arg_value>", 2])"), R"(["</arg_value>", 2])");
    EXPECT_EQ(typed("opt", R"({"a":{"b":1}})"), R"({"a":{"b":1}})");
    EXPECT_EQ(typed("ref", "3"), "3");
    EXPECT_EQ(typed("all", "3"), R"("3")");
    EXPECT_EQ(typed("any", "3", "g"), R"("3")");
}

TEST(GlmCalls, AValueThatMayBeAStringIsOneUnlessItIsAnotherAllowedType) {
    EXPECT_EQ(typed("maybe", "null"), "null");
    EXPECT_EQ(typed("maybe", "nullable"), R"("nullable")");
    EXPECT_EQ(typed("maybe", "3"), R"("3")");
    EXPECT_EQ(typed("id", "7"), "7");
    EXPECT_EQ(typed("id", "007"), R"("007")");
    EXPECT_EQ(typed("id", "1.5"), R"("1.5")");
    EXPECT_EQ(typed("pick", "1"), R"("1")");
    EXPECT_EQ(typed("pick", "2"), "2");
    EXPECT_EQ(typed("loop", "[1]"), "[1]");
    EXPECT_EQ(typed("unknown", "[x"), R"("[x")");
    EXPECT_EQ(typed("k", "true", "unknown_tool"), "true");
}

TEST(GlmCalls, CommonSlipsStillGiveValidJson) {
    EXPECT_EQ(typed("int", "many"), R"("many")");
    EXPECT_EQ(typed("flag", "True"), "true");
    EXPECT_EQ(typed("opt", "{'a': 1}"), R"("{'a': 1}")");
    EXPECT_EQ(typed("opt", "{\"a\": \"x\ny\"}}, \"int\": 2"), R"({"a": "x\ny"})");
}

TEST(GlmCalls, ArgumentsComeAsTheyAreWritten) {
    for (const auto& [key, start, json] : {std::tuple{"text", "12", R"({"text":"12)"},
                                           {"maybe", "abc", R"({"maybe":"abc)"},
                                           {"list", "[1, 2", R"({"list":[1, 2)"}}) {
        OutputParser parser(rules_for(kGlmDialect.calls));
        const std::string text =
            fmt::format("<tool_call>f<arg_key>{}</arg_key><arg_value>{}", key, start);
        EXPECT_EQ(parser.push(text).at(0).text, json);
    }
}

TEST(GlmCalls, CallsAreSeparateAndLoseOnlyTheWhitespaceAroundThem) {
    const ParserRules rules = rules_for(kGlmDialect.calls);
    EXPECT_EQ(
        parsed(rules, "Look.\n<tool_call>f\n" + tagged("text", "a") + "\n" + tagged("int", "1") +
                          "\n</tool_call>\n<tool_call>list_jobs</tool_call>\n"),
        R"([Look.][f{"text":"a","int":1}][list_jobs{}])");
    EXPECT_EQ(parsed(rules, "<tool_call>my tool</tool_call> Done. \n"), "[my tool{}][ Done. \n]");
}

TEST(GlmCalls, ACutCallIsNeverClosed) {
    const ParserRules rules = rules_for(kGlmDialect.calls);
    const std::string inside = "<tool_call>f<arg_key>text</arg_key><arg_value>rm build/tm";
    EXPECT_EQ(parsed(rules, inside, false), R"([f{"text":"rm build/tm)");
    EXPECT_EQ(parsed(rules, inside, true), R"([f{"text":"rm build/tm)");
    EXPECT_EQ(parsed(rules, inside + "</arg_value>", false), R"([f{"text":"rm build/tm)");
    EXPECT_EQ(parsed(rules, inside + "</arg_value>", true), R"([f{"text":"rm build/tm"}])");
    EXPECT_EQ(parsed(rules, "a<tool_call>list_jo", false), "[a]");
}

TEST(GlmCalls, ProseAboutTheTagIsText) {
    ParserRules rules = rules_for(kGlmDialect.calls);
    for (const std::string text : {"Use <tool_call> tags here.", "`<tool_call>`", "a <tool_",
                                   "<tool_call>f or</tool_call>"}) {
        EXPECT_EQ(parsed(rules, text), "[" + text + "]");
    }
    EXPECT_EQ(parsed(rules, "<tool_call><tool_call>f</tool_call>"), "[<tool_call>][f{}]");

    rules.formed_answer = true;
    EXPECT_EQ(parsed(rules, R"("<tool_call>f</tool_call>" )"), R"(["<tool_call>f</tool_call>" ])");
    EXPECT_EQ(parsed(rules, "<tool_call>f</tool_call>"), "[f{}]");
}

TEST(JsonCalls, TakeTheFormsThatModelsWrite) {
    const auto call = [](const std::string& json, bool closed = true) {
        return parsed(rules_for(kQwenDialect.calls),
                      "<tool_call>\n" + json + (closed ? "\n</tool_call>\n" : ""), closed);
    };
    EXPECT_EQ(call(R"({"name": "f", "arguments": {"text": "</tool_call>}\"", "opt": {"a": [1]}}})"),
              R"([f{"text": "</tool_call>}\"", "opt": {"a": [1]}}])");
    EXPECT_EQ(call(R"({"arguments": {"name": "x"}, "name": "f"})"), R"([f{"name": "x"}])");
    EXPECT_EQ(call(R"({"name": "f", "arguments": "{\"int\": 1}"})"), R"([f{"int": 1}])");
    EXPECT_EQ(call(R"({"name": "list_jobs"})"), "[list_jobs{}]");
    EXPECT_EQ(call(R"({"name": "f", "arguments": {"int": 1})"), R"([f{"int": 1}])");
    EXPECT_EQ(call(R"({"name": "f", "arguments": {"text": "rm b)", false), R"([f{"text": "rm b)");
    EXPECT_EQ(call("no call"), "[<tool_call>\nno call\n</tool_call>\n]");
    EXPECT_EQ(call("{}"), "[<tool_call>\n{}\n</tool_call>\n]");
}

TEST(CallLists, GiveEachCallAndLoseNoText) {
    const auto list = [](const std::string& text, bool end_of_turn = true) {
        return parsed(rules_for(kGraniteDialect.calls), text, end_of_turn);
    };
    const std::string first = R"({"name": "f", "arguments": {"text": "]}", "list": [{}]}})";
    const std::string second = R"({"arguments": {}, "name": "g"})";
    const std::string shown_first = R"([f{"text": "]}", "list": [{}]}])";

    const std::vector<std::pair<std::string, std::string>> cases = {
        {"[" + first + ", " + second + "]", shown_first + "[g{}]"},
        {" [\n" + second + "\n] Done.", "[g{}][ Done.]"},
        {second, "[g{}]"},
        {"[" + second + "]\n</tool_call>", "[g{}]"},
        {"[" + second + "}]", "[g{}]"},
        {"[" + second, "[g{}]"},
    };
    for (const char* marker : {"<|tool_call|>", "<tool_call>"}) {
        for (const auto& [text, calls] : cases) {
            EXPECT_EQ(list(fmt::format("On it. {}{}", marker, text)), "[On it.]" + calls);
        }
        for (const char* text : {"", "[]", "[1, 2]", "[[", "[{}]", " no call</tool_call>"}) {
            EXPECT_EQ(list(fmt::format("{}{}", marker, text)), fmt::format("[{}{}]", marker, text));
        }
    }
    EXPECT_EQ(list("<|tool_call|>[" + second + R"(, {"a": 1}])"), R"([g{}][{"a": 1}]])");
    EXPECT_EQ(list(R"(<|tool_call|>[{"name": "f", "arguments": {"text": "rm b)", false),
              R"([f{"text": "rm b)");
    EXPECT_EQ(list("[" + second + "]"), "[[" + second + "]]");
}

TEST(Reasoning, IsSplitFromTheAnswer) {
    const ParserRules inside = rules_for(kGlmDialect.calls, ReasoningStart::inside);
    EXPECT_EQ(parsed(inside, " a<b\n</think>\n\n 4</think>"), "[think: a<b\n][ 4</think>]");
    EXPECT_EQ(parsed(inside, "<think>hm</think>4"), "[think:hm][4]");
    EXPECT_EQ(parsed(inside, "<tool_call>f</tool_call></think>4"),
              "[think:<tool_call>f</tool_call>][4]");

    const ParserRules optional = rules_for(nullptr, ReasoningStart::optional);
    EXPECT_EQ(parsed(optional, "\n<think>hm</think>4"), "[think:hm][4]");
    EXPECT_EQ(parsed(optional, "\n<b><think>4"), "[\n<b><think>4]");
    EXPECT_EQ(parsed(optional, " <thi"), "[ <thi]");
}

TEST(Reasoning, ThatTheModelNeverClosesIsItsAnswerUnlessItWasCut) {
    const ParserRules rules = rules_for(kGlmDialect.calls, ReasoningStart::inside);
    EXPECT_EQ(parsed(rules, "Blue."), "[think:Blue.][Blue.]");
    EXPECT_EQ(parsed(rules, "Blue.</thi", false), "[think:Blue.</thi]");
}

TEST(Reasoning, EndsAtCallsThatEndTheTurn) {
    const ParserRules rules = rules_for(kGlmDialect.calls, ReasoningStart::inside);
    const std::string call = "<tool_call>f" + tagged("text", "x") + "</tool_call>";
    const std::string made = R"([f{"text":"x"}])";

    EXPECT_EQ(parsed(rules, call), made);
    EXPECT_EQ(parsed(rules, "I should." + call), "[think:I should.]" + made);
    EXPECT_EQ(parsed(rules, "look" + call + "</think>"), "[think:look]" + made);
    EXPECT_EQ(parsed(rules, "a" + call + "\n" + call + "\n</think>\n"), "[think:a]" + made + made);
    EXPECT_EQ(parsed(rules, "a" + call + "and" + call), "[think:a]" + made + "[and]" + made);
    EXPECT_EQ(parsed(rules, "a<tool_call>f" + tagged("text", "x")), "[think:a]" + made);
    EXPECT_EQ(parsed(rules, "<tool_call>" + call), "[think:<tool_call>]" + made);
    EXPECT_EQ(parsed(rules, call + "no," + call + "</think>"), "[think:" + call + "no,]" + made);

    EXPECT_EQ(parsed(rules_for(kQwenDialect.calls, ReasoningStart::optional),
                     R"(<think>a<tool_call>{"name": "f"}</tool_call></think>)"),
              "[think:a][f{}]");
}

TEST(Reasoning, ThatOnlyMentionsACallStaysAThought) {
    const ParserRules rules = rules_for(kGlmDialect.calls, ReasoningStart::inside);
    const std::string call = "<tool_call>f" + tagged("text", "x") + "</tool_call>";

    for (const std::string thought : {"use <tool_call> tags", "<tool_call>f<arg_key>a", "<tool_"}) {
        EXPECT_EQ(parsed(rules, thought + "</think>"), "[think:" + thought + "]");
    }
    EXPECT_EQ(parsed(rules, call + "? No.</think>"), "[think:" + call + "? No.]");
    EXPECT_EQ(parsed(rules, call + "</think>" + call), "[think:" + call + R"(][f{"text":"x"}])");
    EXPECT_EQ(parsed(rules, "a" + call, false), "[think:a" + call + "]");

    const std::string long_thought = call + std::string(600, 'h');
    EXPECT_EQ(shown(OutputParser(rules).push(long_thought)), "[think:" + long_thought + "]");
}

TEST(OutputParser, AnyJumbleOfMarkupParsesAlikeHoweverItIsCut) {
    const std::vector<std::string> words = {"<think>",
                                            "</think>",
                                            "<tool_call>",
                                            "<tool_call>f",
                                            "</tool_call>",
                                            "<arg_key>text",
                                            "<arg_key>opt",
                                            "</arg_key>",
                                            "<arg_value>",
                                            "</arg_value>",
                                            "<|tool_call|>[",
                                            "]",
                                            "{",
                                            "}",
                                            "\"",
                                            "\\",
                                            "<",
                                            "\n",
                                            "é",
                                            R"({"name": "f")",
                                            R"(, "arguments": {)",
                                            "1"};
    std::mt19937 random(7);
    for (int round = 0; round < 225; ++round) {
        std::string text;
        for (int word = 0; word < 12; ++word) {
            text += words[random() % words.size()];
        }
        parsed(rules_for(std::array{kGlmDialect.calls, kQwenDialect.calls,
                                    kGraniteDialect.calls}[round / 3 % 3],
                         static_cast<ReasoningStart>(round % 3)),
               text, round % 5 != 0);
    }
}

}  // namespace
}  // namespace halfbyte
