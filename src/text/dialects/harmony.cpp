// gpt-oss, whose output text/output/channels.h describes.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <iterator>
#include <utility>

#include "text/dialects/dialect.h"
#include "text/dialects/messages.h"
#include "text/output/channels.h"

namespace halfbyte {
namespace {

constexpr CallSyntax kHarmonyCalls = {.description = "as Harmony's messages", .in_channels = true};

/// The template joins these to strings, and raises if they are missing or of another type.
void complete_declaration(Json& function) {
    if (text_member(function, "description").empty()) {
        function["description"] = "";
    }
    if (!function.contains("parameters") || !function["parameters"].contains("properties")) {
        return;
    }
    for (Json& property : function["parameters"]["properties"]) {
        if (property.contains("default") && !property["default"].is_string() &&
            (property.contains("enum") || property.contains("oneOf"))) {
            property["default"] = python_json(property["default"]);
        }
    }
}

/// Before a call, the template has room for only one text.
void join_reasoning_and_preamble(Json& message) {
    if (message.contains("tool_calls") && !text_member(message, "content").empty() &&
        !text_member(message, "reasoning_content").empty()) {
        const std::string preamble = std::exchange(message["content"], "").get<std::string>();
        message["reasoning_content"].get_ref<std::string&>() += "\n\n" + preamble;
    }
}

/// It also shows only a message's first call, and credits each result to the latest call. So each
/// call becomes a message, followed by its results. Returns how many messages that took.
std::size_t split_calls(std::span<Json> turn, Json::array_t& messages) {
    const std::vector<std::size_t> places = calls_of_results(turn);
    Json calls = std::move(turn[0]["tool_calls"]);
    std::vector<Json::array_t> results(calls.size());
    for (std::size_t result = 0; result < places.size(); ++result) {
        results[places[result]].push_back(std::move(turn[1 + result]));
    }

    for (std::size_t call = 0; call < calls.size(); ++call) {
        messages.push_back(call == 0 ? std::move(turn[0]) : Json{{"role", "assistant"}});
        messages.back()["tool_calls"].push_back(std::move(calls[call]));
        std::ranges::move(results[call], std::back_inserter(messages));
    }
    return 1 + places.size();
}

void rewrite_for_harmony(Json& variables, std::string_view /*source*/) {
    if (variables.contains("tools")) {
        for (Json& tool : variables["tools"]) {
            complete_declaration(tool.at("function"));
        }
    }

    auto& messages = variables["messages"].get_ref<Json::array_t&>();
    Json::array_t given = std::exchange(messages, {});
    for (std::span<Json> rest = given; !rest.empty();) {
        join_reasoning_and_preamble(rest[0]);
        if (rest[0].contains("tool_calls") && rest[0]["tool_calls"].size() > 1) {
            rest = rest.subspan(split_calls(rest, messages));
        } else {
            messages.push_back(std::move(rest[0]));
            rest = rest.subspan(1);
        }
    }
}

}  // namespace

constexpr Dialect kHarmonyDialect = {
    .signs = {channels::kChannel, channels::kMessage},
    .thinking_tags = &channels::kAnalysis,
    .reasoning_parsers = "gpt-oss",
    .efforts = "low, medium, high",
    .calls = &kHarmonyCalls,
    .call_parsers = "gpt-oss",
    .rewrite = rewrite_for_harmony,
    .stop_tokens = "<|return|>, <|call|>",  // <|end|> ends only a message
};

}  // namespace halfbyte
