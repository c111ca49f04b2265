// The calls of Qwen3-Coder, DeepSeek and Kimi, as models write them when they slip. What their
// templates write is in grammar/round_trip_test.cpp.

#include <fmt/core.h>

#include <random>

#include "text/dialects/dialect.h"
#include "text/parser_fixture.h"

namespace halfbyte {
namespace {

using ParsedAs = std::vector<std::pair<std::string, std::string>>;

void expect_parsed(const Dialect& dialect, const ParsedAs& cases) {
    for (const auto& [text, parts] : cases) {
        EXPECT_EQ(parsed(rules_for(dialect.calls), text), parts) << text;
    }
}

std::string xml_call(const std::string& key, const std::string& value) {
    return "<function=f>\n<parameter=" + key + ">\n" + value + "\n</parameter>\n</function>\n";
}

/// With "@" for DSML's token.
std::string dsml(std::string text) {
    for (std::size_t at = text.find('@'); at != std::string::npos; at = text.find('@')) {
        text.replace(at, 1, "｜DSML｜");
    }
    return text;
}

std::string invoke(const std::string& attributes, const std::string& value,
                   const std::string& close = "</@parameter>") {
    return dsml("<@invoke name=\"f\">\n<@parameter name=" + attributes + ">" + value + close +
                "\n</@invoke>\n");
}

TEST(XmlCalls, TakeTheirTypesFromTheSchema) {
    const auto call = [](const std::string& key, const std::string& value) {
        return "<tool_call>\n" + xml_call(key, value) + "</tool_call>";
    };
    expect_parsed(kQwenXmlDialect, {{call("text", "7"), R"([f{"text":"7"}])"},
                                    {call("int", "7"), R"([f{"int":7}])"},
                                    {call("flag", "True"), R"([f{"flag":true}])"},
                                    {call("text", "None"), R"([f{"text":"None"}])"},
                                    {call("maybe", "None"), R"([f{"maybe":null}])"},
                                    {call("maybe", "True"), R"([f{"maybe":"True"}])"},
                                    {call("maybe", "None of it"), R"([f{"maybe":"None of it"}])"}});
}

TEST(XmlCalls, AMissingTagLosesNothing) {
    const std::string call = xml_call("text", "a");
    const std::string made = R"([f{"text":"a"}])";
    expect_parsed(kQwenXmlDialect,
                  {{"So.\n" + call + "</tool_call>", "[So.]" + made},
                   {call + call, made + made},
                   {"<tool_call>\n" + call, made},
                   {"<tool_call>\n" + call + "é", made + "[\né]"},
                   {"<tool_call><function=f><parameter=text>a</parameter></tool_call>", made},
                   {"<tool_call><function=f><parameter=text>\na\n</function>\n</tool_call>", made},
                   {"<tool_call><function=f><parameter=text>\na\n</parameter>\n", made},
                   {R"(<tool_call><function=f>{"text":"a"}</function></tool_call>)", made}});
}

TEST(XmlCalls, ProseAboutTheTagsIsText) {
    for (const std::string text : {"Use <tool_call> tags.", "Write <function=name> first.",
                                   "<tool_call>", "<tool_call>\n<function=f\nis wrong>"}) {
        EXPECT_EQ(parsed(rules_for(kQwenXmlDialect.calls), text), "[" + text + "]");
    }
}

TEST(XmlCalls, ANameThatNoArgumentFollowsIsText) {
    const std::string call = xml_call("text", "a");
    for (
        const std::string text :
        {"I would use <function=f> here. It reads é.", "I would use <function=f>",
         "<tool_call>\n<function=f>\nNo.\n</function>\n</tool_call>",
         "<tool_call><function=f is good",
         R"(<tool_call><function=f><parameter name="text">x</parameter></function></tool_call>)"}) {
        EXPECT_EQ(parsed(rules_for(kQwenXmlDialect.calls), text), "[" + text + "]");
    }
    expect_parsed(
        kQwenXmlDialect,
        {{"Use <function=f>\n" + call, R"([Use <function=f>][f{"text":"a"}])"},
         {"<tool_call>" + call + "<function=g> or not", R"([f{"text":"a"}][<function=g> or not])"},
         {"<function=f>\n</function>", "[f{}]"},
         {"<tool_call><function=f>\n", "[f{}]"}});
}

TEST(XmlCalls, PassOnStrayTextAndAreThenNotWhole) {
    expect_parsed(kQwenXmlDialect,
                  {{R"(<function=f>{"int":1} would do. </function>)", R"([f{"int":1} would do. )"},
                   {"<function=f><parameter=text is the key", R"([f{"text is the key":)"}});
}

TEST(XmlCalls, StreamAsTheyAreWrittenAndStayOpenIfCut) {
    const ParserRules rules = rules_for(kQwenXmlDialect.calls);
    const std::string start = "<tool_call>\n<function=f>\n<parameter=text>\nrm build/tm";
    const std::string open = R"([f{"text":"rm build/tm)";
    EXPECT_EQ(shown(OutputParser(rules).push(start)), open);
    EXPECT_EQ(parsed(rules, start), open);
    EXPECT_EQ(parsed(rules, start + "\n</parameter>", false), open);
}

TEST(DsmlCalls, SayThemselvesWhatIsAString) {
    expect_parsed(kDeepseekV4Dialect,
                  {{invoke(R"("int" string="true")", "7"), R"([f{"int":"7"}])"},
                   {invoke(R"("text" string="false")", "7"), R"([f{"text":7}])"},
                   {invoke(R"("any" string="true")", "[1]"), R"([f{"any":"[1]"}])"},
                   {invoke(R"("any" string="false")", "[1]"), R"([f{"any":[1]}])"},
                   {invoke(R"("any" string="false")", "no"), R"([f{"any":"no"}])"},
                   {invoke(R"("a>b" string="true")", "\n"), R"([f{"a>b":"\n"}])"},
                   {invoke(R"("text")", "7"), R"([f{"text":"7"}])"}});
}

TEST(DsmlCalls, LeakNoFragmentWhenTheModelSlips) {
    const std::string key = R"("text" string="true")";
    const std::string call = invoke(key, "ls 2>&1");
    const std::string made = R"([f{"text":"ls 2>&1"}])";
    expect_parsed(kDeepseekV4Dialect,
                  {{"So.\n\n" + call + dsml("</@tool_calls>"), "[So.]" + made},
                   {dsml("<@toolcalls>\n") + call + dsml("</@tool_calls>"), made},
                   {dsml("<@function_calls>\n") + call + dsml("</@function_calls>"), made},
                   {dsml("<@tool_calls>\n") + call + call, made + made},
                   {call + dsml("So.</@tool_calls>"), made + "[\nSo.]"},
                   {invoke(key, "ls 2>&1", "</@parameter"), made},
                   {invoke(key, "ls 2>&1", "</@>"), made},
                   {dsml("<@tool_calls>\n<@invoke name=\"g\"/>\n</@tool_calls>"), "[g{}]"},
                   {dsml("So.<@tool_calls>\n</@tool_calls>"), "[So.]"},
                   {dsml("So.<@tool_calls>\n"), "[So.]"}});
}

TEST(DsmlCalls, InventNoCallAndLoseNoValue) {
    const std::string prose = dsml(R"(<@invoke name="f"> would do it.)");
    expect_parsed(kDeepseekV4Dialect,
                  {{prose, "[" + prose + "]"},
                   {dsml(R"(<@invoke name="f"><@parameter name="k" ls</@parameter></@invoke>)"),
                    dsml(R"([f{"k\" ls</@parameter>":"")") + "}"}});
}

TEST(DsmlCalls, LeakNoFragmentWhereverTheLimitCutsThem) {
    const std::string text = dsml("So.\n\n<@tool_calls>\n") +
                             invoke(R"("text" string="true")", "a") + dsml("</@tool_calls>");
    const std::string whole = R"([So.][f{"text":"a"}])";
    for (std::size_t cut = text.find("tool"); cut < text.size();
         cut += first_char(text.substr(cut)).size) {
        const std::string parts = shown(parse_pieces(
            rules_for(kDeepseekV4Dialect.calls), {std::string_view(text).substr(0, cut)}, false));
        EXPECT_TRUE(whole.starts_with(parts)) << parts;
    }
}

TEST(KimiCalls, AreNamedByTheirIds) {
    const auto call = [](const std::string& id, const std::string& arguments) {
        return "<|tool_call_begin|>" + id + "<|tool_call_argument_begin|>" + arguments +
               "<|tool_call_end|>";
    };
    const std::string open = "<|tool_calls_section_begin|>";
    expect_parsed(kKimiDialect,
                  {{open + call("functions.a.b-c:12", "{}"), "[a.b-c{}]"},
                   {open + "\n" + call(" functions.f:0 ", " {\"int\": 1}\n"), R"([f{"int": 1}])"},
                   {open + call("f:0", "") + call("mcp:tool", "{}"), "[f{}][mcp:tool{}]"},
                   {call("functions.f:0", "{}") + "<|tool_calls_section_end|>", "[f{}]"},
                   {open + call("f:0", R"({"int": 1)"), R"([f{"int": 1)"}});
}

TEST(KimiCalls, WithoutTheirBlockNeedAnObject) {
    const std::string text = "<|tool_call_begin|>f:0<|tool_call_argument_begin|> comes first.";
    EXPECT_EQ(parsed(rules_for(kKimiDialect.calls), text), "[" + text + "]");
}

TEST(KimiCalls, MayEndTheReasoning) {
    EXPECT_EQ(parsed(rules_for(kKimiDialect.calls, ReasoningStart::inside),
                     "hm<|tool_calls_section_begin|><|tool_call_begin|>functions.f:0"
                     "<|tool_call_argument_begin|>{}<|tool_call_end|><|tool_calls_section_end|>"),
              "[think:hm][f{}]");
}

TEST(CallBlocks, AnyJumbleOfMarkupParsesAlikeHoweverItIsCut) {
    std::mt19937 random(7);
    for (const Dialect* dialect : {&kQwenXmlDialect, &kDeepseekV31Dialect, &kDeepseekV4Dialect}) {
        const CallSyntax& syntax = *dialect->calls;
        const ArgumentTags tags = syntax.argument_tags ? *syntax.argument_tags : ArgumentTags();
        const std::vector<std::string> words = {
            fmt::format("{}{}", *syntax.openers.begin(), syntax.before_calls),
            fmt::format("{}f{}", syntax.before_name, syntax.after_name),
            fmt::format("{}k{}{}", tags.before_key, tags.after_key, tags.before_json),
            std::string(tags.after_value),
            std::string(tags.slipped_close),
            std::string(syntax.after_arguments),
            std::string(syntax.closer),
            "</think>",
            "{",
            "\"",
            "<",
            "é"};
        for (int round = 0; round < 30; ++round) {
            std::string text = round % 2 == 0 ? words[1] : "";
            for (int word = 0; word < 8; ++word) {
                text += words[random() % words.size()];
            }
            parsed(rules_for(&syntax, static_cast<ReasoningStart>(round % 3)), text,
                   round % 5 != 0);
        }
    }
}

}  // namespace
}  // namespace halfbyte
