#pragma once

#include "server/fields/chat.h"

namespace halfbyte::openai {

/// Of a request to /v1/chat/completions.
Conversation read_conversation(const Field& body, const ServedModel& model, const Limits& limits);

/// `tool_choice` and `parallel_tool_calls`, as chats and responses spell them.
void read_tool_choice(const Field& body, Conversation& conversation);

}  // namespace halfbyte::openai
