#pragma once

#include "base/json.h"
#include "runtime/chat/conversation.h"
#include "text/template_traits.h"

namespace halfbyte {

/// Puts what the request says of thinking into the template's own variables, and adds the server's
/// `defaults` where the request is silent. True if thinking is to be off, but the template has no
/// switch for it.
bool settle_thinking(Conversation& conversation, const TemplateTraits& traits,
                     const Json& defaults);

}  // namespace halfbyte
