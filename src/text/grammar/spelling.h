#pragma once

#include <string>
#include <string_view>

#include "text/grammar/language.h"
#include "text/grammar/network.h"

namespace halfbyte::grammar {

enum class Spelling {
    /// UTF-8. What follows the rule must not begin with a plain character.
    raw,
    /// A JSON string with its quotes, in valid UTF-8 and valid escapes.
    quoted,
};

/// Adds a rule for the bytes of a language's texts that have `length` characters.
int add_spelled(Network& network, const Language& language, Spelling spelling, Count length,
                CompileMeter& meter);

/// The usual spelling of one text as a JSON string.
std::string json_quoted(std::string_view text);

}  // namespace halfbyte::grammar
