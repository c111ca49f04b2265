// V3.1 calls tools with JSON between special tokens, and V3.2 and V4 in DSML. The calls of earlier
// models are not parsed.

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "text/dialects/dialect.h"
#include "text/dialects/messages.h"
#include "text/output/call_reader.h"

namespace halfbyte {
namespace {

constexpr std::string_view kDeepseekEnd = "<｜end▁of▁sentence｜>";

constexpr std::string_view kV31CallsOpen = "<｜tool▁calls▁begin｜>";
constexpr std::string_view kV31CallOpen = "<｜tool▁call▁begin｜>";
constexpr std::string_view kV31Separator = "<｜tool▁sep｜>";
constexpr std::string_view kV31CallClose = "<｜tool▁call▁end｜>";
constexpr std::string_view kV31CallsClose = "<｜tool▁calls▁end｜>";

constexpr CallSyntax kV31Calls = {
    .description = "in DeepSeek-V3.1's syntax",
    .tokens = {kV31CallsOpen, kV31CallOpen, kV31Separator, kV31CallClose, kV31CallsClose},
    .openers = {kV31CallsOpen, kV31CallOpen},
    .closer = kV31CallsClose,
    .stray_closer = kV31CallsClose,
    .make_reader = make_call_block_reader,
    .before_name = kV31CallOpen,
    .after_name = kV31Separator,
    .after_arguments = kV31CallClose,
    .between_calls = "",
};

/// V3.1's own template leaves it to the caller to put the tools into the system prompt.
void declare_v31_tools(Json& variables, std::string_view source) {
    if (!variables.contains("tools") || has_text(source, "tools")) {
        return;
    }
    std::string text = "\n\n## Tools\nThese can be called, each with a JSON object of arguments:\n";
    for (const Json& tool : variables["tools"]) {
        const Json& function = tool.at("function");
        text += fmt::format("\n### {}\nDescription: {}\n\nParameters: {}\n",
                            text_member(function, "name"), text_member(function, "description"),
                            python_json(function.value("parameters", Json::object())));
    }
    text += fmt::format(
        "\nWrite all of a turn's calls in one block, with nothing between them:\n"
        "{}{}NAME{}ARGUMENTS{}{}\n",
        kV31CallsOpen, kV31CallOpen, kV31Separator, kV31CallClose, kV31CallsClose);

    auto& messages = variables["messages"].get_ref<Json::array_t&>();
    const auto last = std::find_if(messages.rbegin(), messages.rend(), [](const Json& message) {
        return text_member(message, "role") == "system";
    });
    if (last == messages.rend()) {
        messages.insert(messages.begin(), Json{{"role", "system"}, {"content", std::move(text)}});
    } else {
        (*last)["content"].get_ref<std::string&>() += text;
    }
}

constexpr std::string_view kDsml = "｜DSML｜";
constexpr std::string_view kDsmlOpen = "<｜DSML｜";
constexpr std::string_view kDsmlClose = "</｜DSML｜";

constexpr ArgumentTags kDsmlArguments = {
    .before_key = "<｜DSML｜parameter name=\"",
    .after_key = "\"",
    .before_string = " string=\"true\">",
    .before_json = " string=\"false\">",
    .after_value = "</｜DSML｜parameter>",
    .slipped_close = kDsmlClose,
};

// Any of its tags opens a block, so that none reaches the answer if the model slips.
constexpr MarkerList kDsmlOpeners = {kDsmlOpen, kDsmlClose};
constexpr MarkerList kDsmlTokens = {kDsml};

// <｜DSML｜tool_calls><｜DSML｜invoke name="name">...</｜DSML｜invoke></｜DSML｜tool_calls>
constexpr CallSyntax dsml_calls(const char* description, std::string_view rest_of_opener,
                                std::string_view closer) {
    return {
        .description = description,
        .tokens = kDsmlTokens,
        .openers = kDsmlOpeners,
        .closer = closer,
        .make_reader = make_call_block_reader,
        .before_opener = "\n\n",
        .before_calls = rest_of_opener,
        .before_name = "<｜DSML｜invoke name=\"",
        .after_name = "\">\n",
        .argument_tags = &kDsmlArguments,
        .after_arguments = "\n</｜DSML｜invoke>",
        .between_calls = "\n",
        .after_calls = "\n",
    };
}

constexpr CallSyntax kV32Calls =
    dsml_calls("in DeepSeek-V3.2's DSML", "function_calls>\n", "</｜DSML｜function_calls>");
constexpr CallSyntax kV4Calls =
    dsml_calls("in DeepSeek-V4's DSML", "tool_calls>\n", "</｜DSML｜tool_calls>");

}  // namespace

constexpr Dialect kDeepseekDialect = {
    .signs = {"<｜Assistant｜>"},
    .thinking_tags = &kThinkTags,
    .reasoning_parsers = "deepseek-r1, deepseek-v3, deepseek-v4",
    .thinks = {"thinking"},
    .clears_thinking = {"drop_thinking"},
    .stop_tokens = kDeepseekEnd,
};

constexpr Dialect kDeepseekV31Dialect = {
    .signs = {kV31CallsOpen, kV31Separator},
    .counter_sign = "```json",  // V3 and R1 put another syntax between the same tokens
    .calls = &kV31Calls,
    .call_parsers = "deepseekv31",
    .rewrite = declare_v31_tools,
    .stop_tokens = kDeepseekEnd,
};

constexpr Dialect kDeepseekV32Dialect = {
    .signs = {kDsml, "function_calls>"},
    .calls = &kV32Calls,
    .call_parsers = "deepseekv32",
    .stop_tokens = kDeepseekEnd,
};

constexpr Dialect kDeepseekV4Dialect = {
    .signs = {kDsml, "tool_calls>"},
    .efforts = "low, high, max",
    .calls = &kV4Calls,
    .call_parsers = "deepseekv4",
    .stop_tokens = kDeepseekEnd,
};

}  // namespace halfbyte
