#pragma once

// From a regex, or a Lark grammar that is no more than one, to its language. An Error's message is
// a clause, such as "a back-reference at offset 4 is not supported", for the caller to put after
// the regex's place.

#include <string_view>
#include <vector>

#include "text/grammar/language.h"

namespace halfbyte::grammar {

struct RegexNode {
    enum class Kind { chars, sequence, choice, repeat, text_start, text_end, ahead, not_ahead };
    static constexpr int kEndless = -1;

    Kind kind = Kind::sequence;
    CharSet chars;
    std::vector<RegexNode> parts;  // one, in a repeat or a lookahead
    int least = 0;
    int most = 0;
};

struct RegexOptions {
    /// '.' takes all but '\n', as in Python. A lazy quantifier decides where a terminal ends, which
    /// a set of texts cannot express, and is refused.
    bool in_lark = false;

    bool dot_takes_all = false;
    bool ignores_case = false;  // of ASCII letters
};

/// Reads what ECMAScript and Python share. The tree is counted in `held`.
RegexNode parse_regex(std::string_view source, CompileMeter& meter, Held& held,
                      const RegexOptions& options = {});

/// The texts that the regex matches from end to end.
Language matched_by(std::string_view regex, CompileMeter& meter);
Language matched_by_tree(const RegexNode& regex, CompileMeter& meter);

/// The texts in which a search for the regex succeeds, as JSON Schema's `pattern` has it.
Language containing_match(std::string_view regex, CompileMeter& meter);

/// The texts of the rule `start` of a Lark grammar in which no rule refers to itself.
Language lark_language(std::string_view grammar, CompileMeter& meter);

}  // namespace halfbyte::grammar
