#pragma once

#include <nlohmann/json.hpp>

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/field.h"
#include "server/reply.h"
#include "server/request_limits.h"
#include "text/chat_prompt.h"
#include "text/grammar/output_rules.h"

namespace halfbyte {

/// A chat, whichever API it came by. Messages and tools have the form that templates read.
struct Conversation {
    const char* source = "";  // the field that held the messages
    Meter copies;             // of the body, until they are rendered
    Json::array_t messages;
    Json::array_t tools;
    Json settings = Json::object();  // the template's other variables
    std::string prefill;             // the start of the answer, if the client gives one
    bool continues = false;          // the answer goes on from the last message, as rendered

    std::optional<bool> thinks;
    std::string effort;
    std::optional<bool> thinks_unasked;  // if the API has a rule for a request that does not say

    OutputRules rules;
    Json::object_t schemas;  // each tool's parameters, by its name
    std::vector<std::string> warnings;
    bool skipped_tools = false;

    void add_message(std::string_view role, std::string content);
    void add_tool_result(const std::string& call_id, Json content);

    // These add to the assistant's last turn, or begin one.
    void add_reasoning(std::string_view text);
    void add_answer(std::string_view text);
    void add_call(const std::string& id, const std::string& name, Json arguments);

    /// `declaration` is what the template sees. Errors blame the fields. If it `may_replace`, it
    /// takes the place of an earlier tool of its name.
    void add_tool(Json declaration, const Field& name, const Field& parameters, bool strict,
                  bool may_replace = false);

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

/// What stands for an image, a video or a sound: the template's words for a model that cannot take
/// it in. Refuses any other part, and these too if the template has no such words.
const std::string& words_for_part(const Field& part, const ServedModel& model);

/// Takes the messages and the tools out of `conversation`. Refuses what the template would drop.
ChatPrompt render_prompt(Conversation& conversation, const ServedModel& model, const Field& body);

/// Gives `request` its prompt, its parser and its rules. The caller adds the format.
Call make_call(Conversation conversation, GenerationRequest request, const ServedModel& model,
               const Field& body);

}  // namespace halfbyte
