// What the dialects add to a prompt: the built-in templates, and the forms that templates want.

#include <gmock/gmock.h>

#include "support/dialect_samples.h"
#include "text/dialects/typescript_tools.h"
#include "text/template_traits.h"

namespace halfbyte {
namespace {

using testing::HasSubstr;

/// Two calls, answered out of order, and then another round.
Json chat_with_calls() {
    Json chat = Json::parse(R"({"add_generation_prompt": true,
        "tools": [{"type": "function", "function": {"name": "f", "parameters": {"properties": {
            "n": {"type": "integer", "enum": [1, 2], "default": 1}}}}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": "So.", "reasoning_content": "hm"},
            {"role": "tool", "tool_call_id": "b", "content": "of g"},
            {"role": "tool", "tool_call_id": "a", "content": "of f"},
            {"role": "assistant", "content": "", "reasoning_content": "ah"},
            {"role": "tool", "tool_call_id": "lost", "content": "again"}]})");
    chat["messages"][2]["tool_calls"] = {call_of("f", {{"n", 1}, {"s", "é\n"}}, "a"),
                                         call_of("g", {{"o", {{"k", nullptr}}}}, "b")};
    chat["messages"][5]["tool_calls"].push_back(call_of("f", {{"n", 2}}, "a"));
    return chat;
}

std::string rendered(const ChatTemplate& chat_template, Json variables) {
    fit_to_dialect(variables, chat_template);
    return chat_template.render(variables);
}

/// Checks our own template, and the published one where that is present.
template <class Check>
void for_templates(const Dialect& dialect, const Check& check) {
    for (const std::vector<DialectSample>& samples : {own_samples(), published_samples()}) {
        for (const DialectSample& sample : samples) {
            if (const auto loaded = sample.dialect == &dialect ? sample.load() : std::nullopt) {
                SCOPED_TRACE(sample.name);
                check(*loaded);
            }
        }
    }
}

void expect_in_order(const std::string& text, std::initializer_list<std::string_view> pieces) {
    std::size_t place = 0;
    for (const std::string_view piece : pieces) {
        place = text.find(piece, place);
        ASSERT_NE(place, std::string::npos) << piece << " is not in its place in " << text;
    }
}

TEST(DialectPrompts, KimiSeesItsOwnIdsWhateverTheClientSent) {
    for_templates(kKimiDialect, [](const ChatTemplate& chat_template) {
        expect_in_order(rendered(chat_template, chat_with_calls()),
                        {"namespace functions {", "begin|>functions.f:0<", "begin|>functions.g:1<",
                         "of functions.g:1\nof g", "of functions.f:0\nof f",
                         "begin|>functions.f:2<", "of functions.f:2\nagain"});
    });
}

TEST(DialectPrompts, HarmonySeesItsReasoningAndEachCallWithItsResult) {
    for_templates(kHarmonyDialect, [](const ChatTemplate& chat_template) {
        expect_in_order(rendered(chat_template, chat_with_calls()),
                        {"analysis<|message|>hm\n\nSo.<|end|>", "to=functions.f",
                         "<|start|>functions.f", "of f", "to=functions.g", "<|start|>functions.g",
                         "of g", "analysis<|message|>ah<|end|>", "again"});
    });
}

TEST(DialectPrompts, DeepseekV31SeesItsToolsAfterTheSystemPrompt) {
    for_templates(kDeepseekV31Dialect, [](const ChatTemplate& chat_template) {
        expect_in_order(rendered(chat_template, chat_with_calls()),
                        {"Be brief.\n\n## Tools\n", "### f\n", R"(Parameters: {"properties": {"n")",
                         "<｜tool▁calls▁end｜>\n<｜User｜>Hi"});
    });
}

TEST(DialectPrompts, NoTemplateLosesToolsCallsOrResults) {
    using Part = TemplateTraits::Part;
    for (const Dialect* dialect : dialects()) {
        for_templates(*dialect, [](const ChatTemplate& chat_template) {
            EXPECT_THAT(
                chat_template.traits().dropped[1],
                testing::IsSubsetOf({Part::documents, Part::message_tools, Part::late_system}));
        });
    }
}

TEST(DialectPrompts, AnEffortBecomesOneThatTheModelKnows) {
    const auto efforts = [](const DialectSample& sample) {
        const ChatTemplate chat_template = sample.load().value();
        std::string nearest;
        for (const std::string_view effort : kEfforts) {
            nearest += chat_template.traits().efforts.find(effort)->second + " ";
        }
        return nearest;
    };
    const std::string qwen = "low low medium xhigh xhigh xhigh ";
    const std::string harmony = "low low medium high high high ";
    const std::string low_high_max = "low low high high max max ";
    EXPECT_EQ(efforts(own_sample("qwen_xml", kQwenXmlDialect)), qwen);
    EXPECT_EQ(efforts(own_sample("harmony", kHarmonyDialect)), harmony);

    if (!std::filesystem::exists(kPublishedTemplates)) {
        GTEST_SKIP() << "the published templates are not in " << kPublishedTemplates;
    }
    EXPECT_EQ(efforts(published_sample("Qwen3.8", kQwenXmlDialect)), qwen);
    EXPECT_EQ(efforts(published_sample("openai-gpt-oss-120b", kHarmonyDialect)), harmony);
    EXPECT_EQ(efforts(published_sample("deepseek-ai-DeepSeek-V4-Flash-0731", kDeepseekV4Dialect)),
              low_high_max);
    EXPECT_EQ(efforts(published_sample("GLM-5.3", kGlmDialect)), low_high_max);
    EXPECT_EQ(efforts(published_sample("GLM-5.3-Flash", kGlmDialect)), low_high_max);
}

TEST(BuiltInTemplates, ServeOnlyACheckpointThatHasNone) {
    const TempFolder folder;
    folder.write("config.json", R"({"model_type": "deepseek_v3"})");
    EXPECT_FALSE(ChatTemplate::load(folder.path()));

    folder.write("config.json", R"({"model_type": "deepseek_v32"})");
    const Json chat = Json::parse(
        R"({"messages": [{"role": "user", "content": "Hi"}], "add_generation_prompt": true})");
    EXPECT_EQ(ChatTemplate::load(folder.path())->render(chat),
              "<｜begin▁of▁sentence｜><｜User｜>Hi<｜Assistant｜></think>");

    folder.write("chat_template.jinja", "own");
    EXPECT_EQ(ChatTemplate::load(folder.path())->render(chat), "own");
}

/// The words that explain the tools are our own.
std::string without_tools(std::string prompt) {
    const std::size_t first = prompt.find("## Tools");
    return first == std::string::npos ? prompt
                                      : prompt.erase(first, prompt.find("<｜User｜>") - first);
}

void expect_same_prompts(const DialectSample& built_in, const std::string& port_name) {
    const ChatTemplate ours = built_in.load().value();
    const ChatTemplate port = published_sample(port_name, *built_in.dialect).load().value();

    Json chat = chat_with_calls();
    for (const char* role : {"assistant", "user", "user", "assistant", "user"}) {
        chat["messages"].push_back({{"role", role}, {"content", role}, {"reasoning_content", "r"}});
    }
    const Json::array_t& all = chat["messages"].get_ref<Json::array_t&>();
    for (const char* options :
         {"{}", R"({"thinking": true})", R"({"thinking": true, "tools": null})",
          R"({"thinking": true, "tools": null, "drop_thinking": false})",
          R"({"enable_thinking": true})"}) {
        for (const auto& [first, end] :
             {std::pair{0, 2}, {1, 2}, {0, 5}, {1, 7}, {0, 12}, {8, 12}}) {
            Json variables = chat;
            variables.update(Json::parse(options));
            variables["messages"] = Json::array_t(all.begin() + first, all.begin() + end);

            // Without thinking, V3.2's port ends on both tags. DeepSeek's encoder writes only one.
            std::string expected = port.render(variables);
            if (expected.ends_with("<think></think>")) {
                expected.erase(expected.rfind("<think>"), kThinkTags.open.size());
            }
            EXPECT_EQ(without_tools(ours.render(variables)), without_tools(expected)) << options;
        }
    }
}

TEST(BuiltInTemplates, RenderAsThePortsOfDeepseeksEncodersDo) {
    if (!std::filesystem::exists(kPublishedTemplates)) {
        GTEST_SKIP() << "the published templates are not in " << kPublishedTemplates;
    }
    expect_same_prompts(built_in_sample("deepseek_v32", kDeepseekV32Dialect),
                        "deepseek-ai-DeepSeek-V3.2");
    expect_same_prompts(built_in_sample("deepseek_v4", kDeepseekV4Dialect),
                        "deepseek-ai-DeepSeek-V4");
}

std::optional<std::string> declared(const std::string& parameters) {
    return typescript_tools(
        Json::parse(R"([{"function": {"name": "f", "description": "One.\n\nTwo.", "parameters": )" +
                    parameters + "}}]"));
}

TEST(TypescriptTools, PutRequiredPropertiesFirstAndKeywordsInComments) {
    EXPECT_EQ(declared(R"({"required": ["z"], "additionalProperties": false,
        "$defs": {"Point": {"description": "Where", "type": "object",
                            "properties": {"x": {"type": ["integer", "null", "array"]}}}},
        "properties": {
            "z": {"type": "string", "description": "Last", "pattern": "^a", "maxLength": 3},
            "c": {"type": "array", "minItems": 1, "items": {"type": "number", "minimum": 0.5}},
            "b": {"enum": ["x", 1, null], "default": "x"},
            "a": {"anyOf": [{"$ref": "#/$defs/Point"}, {"type": "boolean"}], "default": false}}})"),
              R"(# Tools

## functions
namespace functions {
// Where
interface Point {
  x?: number | null | Array<any>
}
// One.

// Two.
type f = (_: {
  // Last
  // maxLength: 3, pattern: ^a
  z: string,
  // Default: False
  a?: Point | boolean,
  // Default: "x"
  b?: "x" | 1 | None,
  // minItems: 1
  c?: Array<
    // minimum: 0.5
    number
  >,
  [k: string]: never
}) => any;
}
)");
    EXPECT_THAT(declared("null").value(), HasSubstr("type f = (_: {}) => any;\n"));
    EXPECT_THAT(declared(R"({"properties": {"next": {"$ref": "#"}}})").value(),
                HasSubstr("interface parameters {\n  next?: parameters\n}\n// One.\n\n// Two.\n"
                          "type f = (_: parameters) => any;"));
}

TEST(TypescriptTools, AreNotWrittenWhereTheyWouldLoseASchema) {
    for (const std::string property :
         {R"({"oneOf": [{"type": "string"}]})", R"({"$ref": "#/definitions/a"})", "3",
          R"({"anyOf": 1})", R"({"type": 1})", R"({"type": [["string"]]})",
          R"({"type": "object", "allOf": [{"required": ["b"]}]})"}) {
        EXPECT_FALSE(declared(R"({"properties": {"a": )" + property + "}}")) << property;
    }
    for (const std::string root :
         {R"({"$ref": "#/$defs/a", "$defs": {"a": {"type": "object"}}})",
          R"({"oneOf": [{"type": "object"}]})", R"({"anyOf": [{"type": "object"}]})",
          R"({"allOf": [{"type": "object"}]})",
          R"({"$defs": {"a": {"type": "object", "$defs": {"b": {"type": "string"}}}}})"}) {
        EXPECT_FALSE(declared(root)) << root;
    }
}

}  // namespace
}  // namespace halfbyte
