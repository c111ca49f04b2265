#pragma once

#include <string_view>

#include "text/grammar/language.h"
#include "text/grammar/regex_syntax.h"

namespace halfbyte::grammar {

// An Error's message is a clause, for the caller to put after the regex's place.

/// The texts that the regex matches from end to end.
Language matched_by(std::string_view regex, CompileMeter& meter);
Language matched_by_tree(const RegexNode& regex, CompileMeter& meter);

/// The texts in which a search for the regex succeeds, as JSON Schema's `pattern` has it.
Language containing_match(std::string_view regex, CompileMeter& meter);

}  // namespace halfbyte::grammar
