#pragma once

#include <nlohmann/json.hpp>

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/output_rules.h"
#include "server/field.h"
#include "server/reply.h"
#include "server/request_limits.h"

namespace halfbyte {

/// A chat, whichever API it came by. Messages and tools have the form that templates read.
struct Conversation {
    const char* source = "";  // the field that held the messages
    Json::array_t messages;
    Json::array_t tools;
    Json settings = Json::object();  // the template's other variables
    std::string prefill;             // the start of the answer, if the client gives one

    OutputRules rules;
    Json::object_t schemas;  // each tool's parameters, by its name
    std::vector<std::string> warnings;

    /// The first setting of a name holds.
    void set_thinking(bool enabled) { settings.emplace("enable_thinking", enabled); }
    void set_effort(const Field& effort);

    void add_message(std::string_view role, std::string content);
    void add_tool_result(const std::string& call_id, Json content);

    // These add to the assistant's last turn, or begin one.
    void add_reasoning(std::string_view text);
    void add_answer(std::string_view text);
    void add_call(const std::string& id, const std::string& name, Json arguments);

    /// `declaration` is what the template sees. Errors blame the fields.
    void add_tool(Json declaration, const Field& name, const Field& parameters, bool strict);

    /// For a tool that only a hosted service could run.
    void skip_tool(std::string_view type);
};

/// Reads the fields that all three APIs take: thinking, template variables, schema and regex.
Conversation start_conversation(const Field& body, const char* source);

/// A tool as chats declare it.
Json declare_function(const std::string& name, const Field& description, const Json* parameters);

/// Joins the parts of a message with a line break, and passes over an empty one.
void add_line(std::string& text, std::string_view line);

/// "developer" is OpenAI's newer name for "system". Templates that lack it drop the message.
std::string read_role(const Field& role, std::initializer_list<std::string_view> roles);

/// An earlier call's arguments, which templates walk as an object.
Json read_arguments(const Field& arguments, const Limits& limits);

/// Takes the messages and the tools out of `conversation`.
std::string render_prompt(Conversation& conversation, const ServedModel& model, const Field& body);

/// Gives `request` its prompt, its parser and its rules. The caller adds the format.
Call make_call(Conversation conversation, GenerationRequest request, const ServedModel& model,
               const Field& body);

}  // namespace halfbyte
