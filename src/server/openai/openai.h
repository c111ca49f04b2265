#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "server/fields/chat.h"

/// The OpenAI API. A wrong request throws Error.
namespace halfbyte::openai {

Call read_chat(const Field& body, const ServedModel& model, const Limits& limits);
Call read_completion(const Field& body, const ServedModel& model, const Limits& limits);
Call read_response(const Field& body, const ServedModel& model, const Limits& limits);

/// Of a request to /v1/chat/completions.
Conversation read_conversation(const Field& body, MediaReader& media, const Limits& limits);

/// `tool_choice` and `parallel_tool_calls`, as chats and responses spell them.
void read_tool_choice(const Field& body, Conversation& conversation);

std::string model_list(const ServedModel& model);

/// Throws a 404 unless that is the model's name.
std::string model_card(const ServedModel& model, std::string_view name);

HttpResponse error_response(const ApiError& error);

// The tools of /v1/responses

/// The type of a client's search for tools, and the name by which the model calls it.
inline constexpr const char* kToolSearch = "tool_search";

/// The name that the model sees for an item with a `name`, and perhaps a `namespace`.
std::string flat_name(const Field& item);

/// A tool as the client declared it. The model sees every one as a plain function.
struct ClientTool {
    std::string name;
    std::string space;    // the namespace that holds it, if any
    bool custom = false;  // it takes one text, which the model gives as the argument `input`
    bool search = false;
};

/// By the names that the model sees.
using ClientTools = std::map<std::string, ClientTool>;

/// `echo` has the members of a response that repeat its request.
std::unique_ptr<ReplyFormat> make_response_format(const Json& echo, ClientTools tools,
                                                  int json_depth);

}  // namespace halfbyte::openai
