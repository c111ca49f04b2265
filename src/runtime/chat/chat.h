#pragma once

// From a conversation to a request that can run. What is wrong in one throws InvalidRequest.

#include <string_view>

#include "runtime/chat/conversation.h"
#include "runtime/request.h"
#include "text/chat_prompt.h"
#include "text/template_traits.h"

namespace halfbyte {

/// Takes the messages and the tools out of `conversation`, and puts them through the template.
ChatPrompt render_chat(Conversation& conversation, const ServedModel& model);

/// Gives `request` its prompt, its parser and its rules, and checks the lengths.
void add_chat(GenerationRequest& request, const ServedModel& model, Conversation conversation,
              std::string_view max_tokens_field = "max_tokens");

// Two of the steps of `render_chat`

/// Puts what the request says of thinking into the template's own variables, and adds the server's
/// `defaults` where the request is silent. True if thinking is to be off, but the template has no
/// switch for it.
bool settle_thinking(Conversation& conversation, const TemplateTraits& traits,
                     const Json& defaults);

/// Arranges the messages among `variables` so that the template shows the model all of them, in
/// the right order. Throws InvalidRequest for what it would still drop.
void fit_history(Json& variables, const TemplateTraits& traits, std::string_view messages_field);

}  // namespace halfbyte
