#pragma once

// From a conversation to a request that can run. What is wrong in one throws InvalidRequest.

#include <string_view>

#include "runtime/chat/conversation.h"
#include "runtime/request.h"
#include "text/chat_prompt.h"

namespace halfbyte {

/// Takes the messages and the tools out of `conversation`, and puts them through the template.
ChatPrompt render_chat(Conversation& conversation, const ServedModel& model);

/// Gives `request` its prompt, its parser and its rules, and checks the lengths.
void add_chat(GenerationRequest& request, const ServedModel& model, Conversation conversation,
              std::string_view max_tokens_field = "max_tokens");

}  // namespace halfbyte
