#include <nlohmann/json.hpp>

#include "server/openai/openai.h"
#include "server/openai/request.h"
#include "text/chat_template.h"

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

std::string read_role(const Field& field) {
    const std::string& role = field.string();
    // OpenAI's newer name for the system role. Templates that lack it drop the message.
    if (role == "developer") {
        return "system";
    }
    if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
        field.refuse(R"(must be "system", "developer", "user", "assistant" or "tool")");
    }
    return role;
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
        const std::string& type = part["type"].string();
        if (type != "text") {
            refuse_unsupported(part, fmt::format("of type \"{:.32}\"", type));
        }
        text += part["text"].string();
    }
    return text;
}

/// Clients send arguments as a string of JSON; templates walk them as an object.
Json read_arguments(const Field& field, const Limits& limits) {
    if (!field || (field.is_string() && field.string().empty())) {
        return Json::object();
    }
    if (!field.is_string()) {
        return field.object();
    }
    Json arguments;
    try {
        arguments = parse_client_json(field.string(), limits.json_depth);
    } catch (const Error& error) {
        field.refuse(error.what());
    }
    if (!arguments.is_object()) {
        field.refuse("must hold a JSON object");
    }
    return arguments;
}

Json read_tool_call(const Field& field, const Limits& limits) {
    Json call = without_nulls(field);
    call["function"] = {{"name", field["function"]["name"].string()},
                        {"arguments", read_arguments(field["function"]["arguments"], limits)}};
    return call;
}

Json read_message(const Field& field, const Limits& limits) {
    Json message = without_nulls(field);
    message["role"] = read_role(field["role"]);
    message["content"] = read_content(field["content"]);
    if (const Field reasoning = field["reasoning"]; reasoning && !field["reasoning_content"]) {
        message["reasoning_content"] = reasoning.string();
    }
    if (const Field calls = field["tool_calls"]) {
        message.erase("tool_calls");
        for (const Field& call : calls.items()) {
            message["tool_calls"].push_back(read_tool_call(call, limits));
        }
    }
    return message;
}

Json read_messages(const Field& field, const Limits& limits) {
    Json messages = Json::array();
    for (const Field& message : field.items(limits.messages)) {
        messages.push_back(read_message(message, limits));
    }
    if (messages.empty()) {
        field.refuse("must hold at least one message");
    }
    return messages;
}

/// Null if the model is to be told of none.
Json read_tools(const Field& body, const Limits& limits) {
    const Field field = body["tools"];
    if (!field) {
        return nullptr;
    }
    Json tools;
    for (const Field& tool : field.items(limits.tools)) {
        if (const Field type = tool["type"]; type && type.string() != "function") {
            refuse_unsupported(type, R"(other than "function")");
        }
        if (const Field name = tool["function"]["name"]; name.string().empty()) {
            name.refuse("must not be empty");
        }
        tools.push_back(tool.json());
    }
    const Field choice = body["tool_choice"];
    return choice && choice.json() == "none" ? Json() : std::move(tools);
}

bool read_thinking(const Field& type) {
    if (type.string() != "enabled" && type.string() != "disabled") {
        type.refuse(R"(must be "enabled" or "disabled")");
    }
    return type.string() == "enabled";
}

/// All but the messages and tools. `chat_template_kwargs` wins over a field of the same meaning.
Json read_settings(const Field& body) {
    const Field kwargs = body["chat_template_kwargs"];
    for (const char* reserved : {"messages", "tools"}) {
        if (kwargs[reserved]) {
            kwargs[reserved].refuse("belongs at the top of the request");
        }
    }
    Json settings = kwargs ? kwargs.object() : Json::object();
    settings.emplace("add_generation_prompt", body["add_generation_prompt"].boolean_or(true));
    if (const Field effort = body["reasoning_effort"]) {
        settings.emplace("reasoning_effort", effort.string());
    }
    if (const Field thinking = body["thinking"]) {
        settings.emplace("enable_thinking", read_thinking(thinking["type"]));
    }
    if (const Field documents = body["documents"]) {
        settings.emplace("documents", Json(documents.json()));
    }
    return settings;
}

}  // namespace

std::string render_chat(const Field& body, const ServedModel& model, const Limits& limits) {
    if (const Field field = body["chat_template"]) {
        refuse_unsupported(field, "in a request");
    }
    if (const Field field = body["continue_final_message"]; field.boolean_or(false)) {
        refuse_unsupported(field);
    }
    Json variables = read_settings(body);
    if (Json tools = read_tools(body, limits); !tools.is_null()) {
        variables["tools"] = std::move(tools);
    }
    const Field messages = body["messages"];
    variables["messages"] = read_messages(messages, limits);

    if (model.chat_template == nullptr) {
        messages.refuse(
            "cannot be used, because the model has no chat template: use /v1/completions, or "
            "start the server with --chat-template");
    }
    try {
        return model.chat_template->render(variables);
    } catch (const Error& error) {
        messages.refuse(fmt::format("was refused by the chat template: {}", error.what()));
    }
}

}  // namespace halfbyte::openai
