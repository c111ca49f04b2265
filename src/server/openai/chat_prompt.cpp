#include "server/openai/chat_prompt.h"

#include "base/strings.h"
#include "server/openai/openai.h"
#include "server/openai/request.h"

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

std::string read_content(const Field& content) {
    if (!content) {
        return "";
    }
    if (!content.is_array()) {
        return content.string();
    }
    std::string text;
    for (const Field& part : content.items()) {
        if (part["type"].string() != "text") {
            refuse_type(part);
        }
        text += part["text"].string();
    }
    return text;
}

Json read_tool_call(const Field& field, const Limits& limits) {
    Json call = without_nulls(field);
    call["function"] = {{"name", field["function"]["name"].string()},
                        {"arguments", read_arguments(field["function"]["arguments"], limits)}};
    return call;
}

Json read_message(const Field& field, const Limits& limits) {
    Json message = without_nulls(field);
    message["role"] =
        read_role(field["role"], {"system", "developer", "user", "assistant", "tool"});
    message["content"] = read_content(field["content"]);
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

void read_tools(const Field& body, const Limits& limits, Conversation& conversation) {
    for (const Field& tool : body["tools"].items_or_none(limits.tools)) {
        if (const Field type = tool["type"]; type && type.string() != "function") {
            refuse_unsupported(type, R"(other than "function")");
        }
        const Field function = tool["function"];
        conversation.add_tool(tool.json(), function["name"], function["parameters"],
                              function["strict"].boolean_or(false));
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
    } else if (choice) {
        if (const Field type = choice["type"];
            type && !is_among(type.string(), {"function", "custom"})) {
            refuse_type(choice);
        }
        rules.choice = Choice::named;
        rules.name = (choice["name"] ? choice["name"] : choice["function"]["name"]).string();
    }
}

Conversation read_conversation(const Field& body, const Limits& limits) {
    if (const Field field = body["continue_final_message"]; field.boolean_or(false)) {
        refuse_unsupported(field);
    }
    Conversation conversation = start_conversation(body, "messages");
    read_tools(body, limits, conversation);
    read_tool_choice(body, conversation);
    for (const Field& message : body["messages"].items(limits.messages)) {
        conversation.messages.push_back(read_message(message, limits));
    }
    return conversation;
}

std::string render_chat(const Field& body, const ServedModel& model, const Limits& limits) {
    Conversation conversation = read_conversation(body, limits);
    return render_prompt(conversation, model, body);
}

}  // namespace halfbyte::openai
