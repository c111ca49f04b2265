// Kimi K2 and its successors.

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "text/dialects/dialect.h"
#include "text/dialects/messages.h"
#include "text/dialects/typescript_tools.h"
#include "text/jinja/budget.h"
#include "text/output/call_reader.h"

namespace halfbyte {
namespace {

constexpr std::string_view kKimiCallsOpen = "<|tool_calls_section_begin|>";
constexpr std::string_view kKimiCallOpen = "<|tool_call_begin|>";
constexpr std::string_view kKimiArguments = "<|tool_call_argument_begin|>";
constexpr std::string_view kKimiCallClose = "<|tool_call_end|>";
constexpr std::string_view kKimiCallsClose = "<|tool_calls_section_end|>";

// <|tool_call_begin|>functions.name:0<|tool_call_argument_begin|>{"k": "v"}<|tool_call_end|>
constexpr CallSyntax kKimiCalls = {
    .description = "in Kimi's syntax",
    .tokens = {kKimiCallsOpen, kKimiCallOpen, kKimiArguments, kKimiCallClose, kKimiCallsClose},
    .openers = {kKimiCallsOpen, kKimiCallOpen},
    .closer = kKimiCallsClose,
    .stray_closer = kKimiCallsClose,
    .make_reader = make_call_block_reader,
    .before_name = kKimiCallOpen,
    .name_prefix = "functions.",
    .numbers_name = true,
    .after_name = kKimiArguments,
    .after_arguments = kKimiCallClose,
    .between_calls = "",
};

/// Only its id says which tool a call was to, and the model copies the form of the ids that it
/// sees. It counts its calls through the whole chat.
void number_calls(Json::array_t& messages) {
    int count = 0;
    std::size_t copied = 0;  // any number of results may name one call
    for (std::span<Json> turn = messages; !turn.empty(); turn = turn.subspan(1)) {
        if (!turn[0].contains("tool_calls")) {
            continue;
        }
        const std::vector<std::size_t> places = calls_of_results(turn);
        Json& calls = turn[0]["tool_calls"];
        for (Json& call : calls) {
            call["id"] = fmt::format("{}{}:{}", kKimiCalls.name_prefix,
                                     text_member(call.at("function"), "name"), count++);
        }
        for (std::size_t result = 0; result < places.size(); ++result) {
            const auto& id = calls[places[result]]["id"].get_ref<const std::string&>();
            jinja::check_size(copied += id.size());
            turn[1 + result]["tool_call_id"] = id;
        }
    }
}

void rewrite_for_kimi(Json& variables, std::string_view source) {
    number_calls(variables["messages"].get_ref<Json::array_t&>());
    if (variables.contains("tools") && has_text(source, "tools_ts_str")) {
        if (std::optional<std::string> text = typescript_tools(variables["tools"])) {
            variables.emplace("tools_ts_str", std::move(*text));
        }
    }
}

}  // namespace

constexpr Dialect kKimiDialect = {
    .signs = {kKimiCallsOpen},
    .thinking_tags = &kThinkTags,
    .reasoning_parsers = "kimi_k2",
    .thinks = {"thinking"},
    .calls = &kKimiCalls,
    .call_parsers = "kimi_k2",
    .rewrite = rewrite_for_kimi,
    .stop_tokens = "<|im_end|>",
};

}  // namespace halfbyte
