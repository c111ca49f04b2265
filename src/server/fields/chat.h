#pragma once

// What the three chat protocols share.

#include <string>

#include "runtime/chat/chat.h"
#include "server/fields/field.h"
#include "server/fields/media.h"
#include "server/reply.h"
#include "server/request_limits.h"

namespace halfbyte {

/// Reads the fields that all three APIs take: thinking, template variables, schema and regex.
Conversation start_conversation(const Field& body, const char* messages_field);

/// The first effort that a request gives holds.
void read_effort(const Field& effort, Conversation& conversation);

/// A tool as chats declare it.
Json declare_function(const std::string& name, const Field& description, const Json* parameters);

/// Errors blame the fields. If it `may_replace`, it takes the place of an earlier tool of its name.
void add_tool(Conversation& conversation, Json declaration, const Field& name,
              const Field& parameters, bool strict, bool may_replace = false);

/// An earlier call's arguments, which templates walk as an object.
Json read_arguments(const Field& arguments, const Limits& limits);

/// Hands the chat to the runtime. The caller adds the format.
Call make_call(Conversation conversation, GenerationRequest request, const ServedModel& model,
               const Field& body, const Field& max_tokens);

}  // namespace halfbyte
