#include "server/openai/openai.h"

#include <set>

#include "base/strings.h"

namespace halfbyte::openai {
namespace {

/// Templates ask whether a key is there, and would print a null as "None".
Json without_nulls(const Field& field) {
    const auto& members = field.object().get_ref<const Json::object_t&>();
    Json::object_t kept;
    kept.reserve(members.size() + 1);
    for (const auto& [key, value] : members) {
        if (!value.is_null()) {
            kept.emplace_back(key, value);
        }
    }
    return kept;
}

std::string read_content(const Field& content, MediaReader& media) {
    if (!content) {
        return "";
    }
    if (!content.is_array()) {
        return content.string();
    }
    std::string text;
    for (const Field& part : content.items()) {
        const std::string& type = part["type"].string();
        if (is_among(type, {"text", "refusal"})) {
            refuse_attached_media(part);
            text += part[type].string();
        } else {
            text += media.words_for(part);
        }
    }
    return text;
}

Json read_tool_call(const Field& field, const Limits& limits) {
    Json call = without_nulls(field);
    call.emplace("type", "function");
    call["function"] = {{"name", field["function"]["name"].string()},
                        {"arguments", read_arguments(field["function"]["arguments"], limits)}};
    return call;
}

Json read_message(const Field& field, MediaReader& media, const Limits& limits) {
    refuse_attached_media(field);
    Json message = without_nulls(field);
    message["role"] = field["role"].one_of({"system", "developer", "user", "assistant", "tool"});
    message["content"] = read_content(field["content"], media);
    if (const Field refusal = field["refusal"]) {
        add_line(message["content"].get_ref<std::string&>(), refusal.string());
    }
    if (const Field call = field["function_call"]) {
        refuse_unsupported(call, "in a message; use 'tool_calls'");
    }
    if (const Field reasoning = field["reasoning"]; reasoning && !field["reasoning_content"]) {
        message["reasoning_content"] = reasoning.string();
    }
    if (const Field calls = field["tool_calls"]) {
        Json::array_t read;
        for (const Field& call : calls.items()) {
            read.push_back(read_tool_call(call, limits));
        }
        message.erase("tool_calls");
        if (!read.empty()) {
            message["tool_calls"] = std::move(read);
        }
    }
    return message;
}

/// Some templates pass over a tool that does not say that it is a function.
Json with_type(const Field& tool) {
    if (tool["type"]) {
        return tool.json();
    }
    const auto& members = tool.object().get_ref<const Json::object_t&>();
    Json::object_t typed;
    typed.reserve(members.size() + 1);
    typed.emplace_back("type", "function");
    for (const auto& [key, value] : members) {
        if (key != "type") {
            typed.emplace_back(key, value);
        }
    }
    return typed;
}

void read_tools(const Field& body, const Limits& limits, Conversation& conversation) {
    for (const Field& tool : body["tools"].items_or_none({limits.tools, "--max-tools"})) {
        if (const Field type = tool["type"]; type && type.string() != "function") {
            refuse_unsupported(type, R"(other than "function")");
        }
        const Field function = tool["function"];
        add_tool(conversation, with_type(tool), function["name"], function["parameters"],
                 function["strict"].boolean_or(false));
        // A template would hide such a tool, and a chat has no way to load it.
        conversation.tools.back()["function"].erase("defer_loading");
    }
}

std::string chosen_name(const Field& choice) {
    if (choice["type"] && choice["type"].string() == kToolSearch) {
        return kToolSearch;
    }
    return flat_name(choice["name"] ? choice : choice["function"]);
}

/// The model is still shown every tool, so that the prompt stays in the prefix cache.
void read_allowed_tools(const Field& allowed, ToolRules& rules) {
    std::set<std::string, std::less<>> declared;
    for (const ToolRule& rule : rules.tools) {
        declared.insert(rule.name);
    }
    std::set<std::string> names;
    const auto tools = allowed["tools"].items();
    for (const Field& tool : tools) {
        const bool is_hosted =
            !is_among(tool["type"].string(), {"function", "custom", kToolSearch});
        if (!is_hosted && !declared.contains(*names.insert(chosen_name(tool)).first)) {
            tool.refuse("is not among the tools");
        }
    }
    if (names.empty() && !tools.empty()) {
        refuse_type(tools.front());
    }
    rules.listed_only = true;
    if (allowed["mode"].one_of({"auto", "required"}) == "required") {
        rules.choice = ToolRules::Choice::required;
    } else if (names.empty()) {
        rules.choice = ToolRules::Choice::none;
        return;
    }
    std::erase_if(rules.tools, [&](const ToolRule& rule) { return !names.contains(rule.name); });
}

void read_continuation(const Field& body, Conversation& conversation) {
    const Field field = body["continue_final_message"];
    conversation.continues = field.boolean_or(false);
    if (!conversation.continues) {
        return;
    }
    if (body["add_generation_prompt"].boolean_or(false)) {
        field.refuse("cannot be given along with 'add_generation_prompt'");
    }
    const Json::array_t& messages = conversation.messages;
    if (messages.empty() || messages.back()["role"] != "assistant" ||
        messages.back().contains("tool_calls")) {
        field.refuse("needs a last message that is the assistant's, and has no calls");
    }
}

}  // namespace

void read_tool_choice(const Field& body, Conversation& conversation) {
    using Choice = ToolRules::Choice;

    ToolRules& rules = conversation.rules.tools;
    rules.parallel = body["parallel_tool_calls"].boolean_or(true);
    const Field choice = body["tool_choice"];
    if (choice.is_string()) {
        const std::string& word = choice.one_of({"none", "auto", "required"});
        if (word != "auto") {
            rules.choice = word == "none" ? Choice::none : Choice::required;
        }
    } else if (choice["type"] && choice["type"].string() == "allowed_tools") {
        read_allowed_tools(choice["allowed_tools"] ? choice["allowed_tools"] : choice, rules);
    } else if (choice) {
        if (const Field type = choice["type"];
            type && !is_among(type.string(), {"function", "custom", kToolSearch})) {
            refuse_type(choice);
        }
        rules.choice = Choice::named;
        rules.name = chosen_name(choice);
    }
}

Conversation read_conversation(const Field& body, MediaReader& media, const Limits& limits) {
    Conversation conversation = start_conversation(body, "messages");
    read_tools(body, limits, conversation);
    read_tool_choice(body, conversation);
    for (const Field& message : body["messages"].items({limits.messages, "--max-messages"})) {
        conversation.messages.push_back(read_message(message, media, limits));
    }
    read_continuation(body, conversation);
    return conversation;
}

}  // namespace halfbyte::openai
