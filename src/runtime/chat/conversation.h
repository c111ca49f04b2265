#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/meter.h"
#include "text/dialects/messages.h"
#include "text/grammar/output_rules.h"

namespace halfbyte {

/// What a request says of thinking, whatever words the model's template has for it.
struct ThinkingOptions {
    std::optional<bool> enabled;
    std::optional<bool> by_default;  // if the API has a rule for a request that does not say
    std::string effort;              // "none", or one of `kEfforts`
    std::optional<bool> clears_history;
};

/// A chat, whichever way it came. Messages and tools have the form that templates read.
struct Conversation {
    const char* messages_field = "messages";  // for refusals to name
    Meter copies;                             // the memory of all this, until it is rendered

    Json::array_t messages;
    Json::array_t tools;
    Json::object_t schemas;           // each tool's parameters, by its name
    Json variables = Json::object();  // the template's others
    std::string prefill;              // the start of the answer, if the client gives one
    bool continues = false;           // the answer goes on from the last message, as rendered

    ThinkingOptions thinking;
    OutputRules rules;
    bool add_special_tokens = false;  // besides those that the template writes
    bool separate_reasoning = true;
    std::vector<std::string> warnings;  // one for each tool that was skipped

    void add_message(std::string_view role, std::string content, std::string_view reasoning = "");
    void add_tool_result(const std::string& call_id, Json content);

    // These add to the assistant's last turn, or begin one.
    void add_reasoning(std::string_view text);
    void add_answer(std::string_view text);
    void add_call(const std::string& id, const std::string& name, Json arguments);

    /// `declaration` is what the template sees. False if it replaced a tool of the same name.
    bool add_tool(Json declaration, bool strict);

    /// For a tool that only a hosted service could run.
    void skip_tool(std::string_view type);
};

/// Joins the parts of a message with a line break, and passes over an empty one.
void add_line(std::string& text, std::string_view line);

}  // namespace halfbyte
