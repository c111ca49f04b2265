#include <nlohmann/json.hpp>

#include "text/dialects/dialect.h"
#include "text/dialects/messages.h"
#include "text/output/call_reader.h"

namespace halfbyte {
namespace {

constexpr std::string_view kCallListOpen = "<|tool_call|>";

// <|tool_call|>[{"name": "name", "arguments": {"k": "v"}}, ...]
// Granite 3.1 opens its list with either marker, and may close it as other models do.
constexpr CallSyntax kGraniteCalls = {
    .description = "as a JSON list",
    .tokens = {kCallListOpen, kCallOpen},
    .openers = {kCallListOpen, kCallOpen},
    .stray_closer = kCallClose,
    .make_reader = make_call_list_reader,
    .before_calls = "\n[",
    .before_name = R"({"name": )",
    .quotes_name = true,
    .after_name = R"(, "arguments": )",
    .after_arguments = "}",
    .between_calls = ", ",
    .after_calls = "]",
};

std::string as_call_list(const Json& calls) {
    Json functions = Json::array();
    for (const Json& call : calls) {
        functions.push_back(call.at("function"));
    }
    return std::string(kCallListOpen) + python_json(functions);
}

/// Its templates print only a message's role and content, so earlier calls go into the content.
void spell_out_calls(Json& variables, std::string_view source) {
    if (has_text(source, "tool_calls")) {
        return;
    }
    // Granite 3.0's passes over any role that it does not name.
    const char* result_role = has_text(source, "'tool_response'") ? "tool_response" : "tool";

    for (Json& message : variables["messages"]) {
        if (message.contains("tool_calls")) {
            message["content"].get_ref<std::string&>() += as_call_list(message["tool_calls"]);
        }
        if (message["role"] == "tool") {
            message["role"] = result_role;
        }
    }
}

}  // namespace

constexpr Dialect kGraniteDialect = {
    .signs = {kCallListOpen},
    .calls = &kGraniteCalls,
    .call_parsers = "granite",
    .rewrite = spell_out_calls,
    .stop_tokens = "<|end_of_text|>",
};

}  // namespace halfbyte
