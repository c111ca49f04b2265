#pragma once

#include <memory>

#include "base/json.h"
#include "text/output/markup.h"

namespace halfbyte {

/// What to look for in one output. The default is nothing: all of it is the answer.
struct ParserRules {
    ReasoningStart reasoning = ReasoningStart::none;
    const CallSyntax* calls = nullptr;
    std::shared_ptr<const Json> schemas;  // with calls: each tool's parameters, by its name

    /// An answer that follows a schema or a regex stands alone, so a marker inside it is only text.
    bool formed_answer = false;

    ThinkingTags thinking_tags = kThinkTags;

    /// The prompt ends inside the answer, so that even in channels no header comes first.
    bool answer_has_begun = false;

    bool parses() const {
        return reasoning != ReasoningStart::none || calls != nullptr || thinking_tags.in_channels;
    }
};

}  // namespace halfbyte
