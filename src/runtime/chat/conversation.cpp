#include "runtime/chat/conversation.h"

#include <algorithm>
#include <utility>

#include "base/json_text.h"

namespace halfbyte {
namespace {

Json& assistant_turn(Conversation& conversation) {
    Json::array_t& messages = conversation.messages;
    if (messages.empty() || text_member(messages.back(), "role") != "assistant") {
        conversation.add_message("assistant", "");
        messages.back().get_ref<Json::object_t&>().reserve(4);  // growing copies the values
    }
    return messages.back();
}

void add_paragraph(Json& member, std::string_view text) {
    if (member.is_null()) {
        member = "";
    }
    add_line(member.get_ref<std::string&>(), text);
}

}  // namespace

void Conversation::add_message(std::string_view role, std::string content,
                               std::string_view reasoning) {
    messages.push_back({{"role", role}, {"content", std::move(content)}});
    if (!reasoning.empty()) {
        messages.back()["reasoning_content"] = reasoning;
    }
}

void Conversation::add_tool_result(const std::string& call_id, Json content) {
    messages.push_back(
        {{"role", "tool"}, {"tool_call_id", call_id}, {"content", std::move(content)}});
}

void Conversation::add_reasoning(std::string_view text) {
    add_paragraph(assistant_turn(*this)["reasoning_content"], text);
}

void Conversation::add_answer(std::string_view text) {
    add_paragraph(assistant_turn(*this)["content"], text);
}

void Conversation::add_call(const std::string& id, const std::string& name, Json arguments) {
    assistant_turn(*this)["tool_calls"].push_back(
        {{"id", id},
         {"type", "function"},
         {"function", {{"name", name}, {"arguments", std::move(arguments)}}}});
}

bool Conversation::add_tool(Json declaration, bool strict) {
    const Json& function = declaration.at("function");
    const std::string name = function.at("name");
    Json schema = function.value("parameters", Json());

    std::vector<ToolRule>& tool_rules = rules.tools.tools;
    const auto place = static_cast<std::size_t>(
        std::ranges::find(tool_rules, name, &ToolRule::name) - tool_rules.begin());
    const bool is_new = place == tools.size();
    if (is_new) {
        tools.emplace_back();
        tool_rules.emplace_back();
    }
    tool_rules[place] = {name, schema.is_null() ? "" : to_text(schema), strict};
    schemas[name] = std::move(schema);
    tools[place] = std::move(declaration);
    return is_new;
}

void Conversation::skip_tool(std::string_view type) {
    warnings.push_back(fmt::format("A tool of type {} was skipped: this server runs no tools.",
                                   to_text(type.substr(0, 64))));
}

void add_line(std::string& text, std::string_view line) {
    text += text.empty() || line.empty() ? "" : "\n";
    text += line;
}

}  // namespace halfbyte
