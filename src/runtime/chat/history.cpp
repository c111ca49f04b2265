#include "runtime/chat/chat.h"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace halfbyte {
namespace {

/// Templates show no ids, so only its place ties a result to its call. Clients that run calls at
/// the same time send the results as they come.
void order_tool_results(Json::array_t& messages) {
    const auto is_result = [](const Json& message) {
        return text_member(message, "role") == "tool";
    };
    for (auto turn = messages.begin(); turn != messages.end(); ++turn) {
        const auto calls = turn->find("tool_calls");
        if (calls == turn->end() || calls->size() < 2 || is_result(*turn)) {
            continue;
        }
        std::unordered_map<std::string_view, std::size_t> places;
        for (const Json& call : *calls) {
            places.emplace(text_member(call, "id"), places.size());
        }
        if (places.size() < calls->size()) {
            continue;
        }

        // Each is looked up once, since a client chooses how long that takes.
        std::multimap<std::size_t, Json> ordered;
        for (auto result = turn + 1; result != messages.end() && is_result(*result); ++result) {
            const auto found = places.find(text_member(*result, "tool_call_id"));
            ordered.emplace(found == places.end() ? places.size() : found->second,
                            std::move(*result));
        }
        for (auto& [place, result] : ordered) {
            *++turn = std::move(result);
        }
    }
}

/// Templates that know only an opening system message get the later ones in it.
void gather_system_messages(Json::array_t& messages) {
    const auto is_system = [](const Json& message) {
        return text_member(message, "role") == "system";
    };
    if (std::none_of(messages.begin() + 1, messages.end(), is_system)) {
        return;
    }
    std::string text;
    for (const Json& message : messages) {
        if (is_system(message)) {
            text += text.empty() ? "" : "\n\n";
            text += text_member(message, "content");
        }
    }
    std::erase_if(messages, is_system);
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", std::move(text)}});
}

}  // namespace

void fit_history(Json& variables, const TemplateTraits& traits, std::string_view messages_field) {
    using Part = TemplateTraits::Part;

    const std::set<Part>& dropped = traits.dropped[variables.contains("tools") ? 1 : 0];
    const auto check = [&](Part part, bool present, std::string_view what,
                           std::string_view field = {}) {
        if (present && dropped.contains(part)) {
            throw InvalidRequest(
                field.empty() ? messages_field : field,
                fmt::format("would not reach the model, whose chat template has no "
                            "place for {}; see --chat-template",
                            what),
                kUnsupportedValue);
        }
    };
    check(Part::tools, true, "tools", "tools");
    check(Part::documents, variables.contains("documents") && !variables["documents"].empty(),
          "documents", "documents");

    auto& messages = variables["messages"].get_ref<Json::array_t&>();
    for (Json& message : messages) {
        // OpenAI's newer name for "system". Templates that lack it would drop the message.
        if (text_member(message, "role") == "developer") {
            message["role"] = "system";
        }
        const std::string_view role = text_member(message, "role");
        check(Part::system, role == "system" && !text_member(message, "content").empty(),
              "a system message");
        check(Part::calls, message.contains("tool_calls"), "tool calls");
        check(Part::later_calls, message.contains("tool_calls") && message["tool_calls"].size() > 1,
              "several calls in one turn");
        check(Part::message_tools, message.contains("tools") && !message["tools"].empty(),
              "the tools of a message");
        check(Part::results, role == "tool", "a tool's result");
    }

    order_tool_results(messages);
    if (dropped.contains(Part::late_system)) {
        gather_system_messages(messages);
    }
}

}  // namespace halfbyte
