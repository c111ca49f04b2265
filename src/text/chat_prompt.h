#pragma once

#include <limits>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/meter.h"
#include "text/chat_template.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte {

/// A rendered chat, in which only the template can have written a control token: one that is
/// special, or any other added token that the template writes. Spelled in a message or in any
/// other variable, such a token stays text. System and assistant messages keep the markers of
/// thinking and of calls.
class ChatPrompt {
public:
    enum class Ending {
        as_rendered,
        open,  // right after the last message's content, for the model to continue it
    };

    /// `variables` are those of `ChatTemplate::render`. Throws Error as that does.
    ChatPrompt(ChatTemplate chat_template, Tokenizer tokenizer, Json variables,
               Ending ending = Ending::as_rendered, const Requester& requester = {});

    /// Adds to the end, as a part of the assistant's message.
    void append(std::string text);

    /// Adds text of the server's own, whose control tokens count.
    void append_markup(std::string_view text);

    std::string text() const;

    /// Throws as `Tokenizer::encode` does.
    std::vector<TokenId> tokens(
        bool add_special_tokens = false,
        std::size_t at_most = std::numeric_limits<std::size_t>::max()) const;

private:
    ChatTemplate template_;
    Tokenizer tokenizer_;
    Meter meter_;  // for the text, and for one copy of it
    std::string marked_;
};

}  // namespace halfbyte
