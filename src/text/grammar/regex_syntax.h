#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/char_set.h"
#include "text/grammar/compile_meter.h"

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

/// Reads what ECMAScript and Python share. An Error's message is a clause, such as
/// "a back-reference at offset 4 is not supported".
/// The tree is counted in `held`.
RegexNode parse_regex(std::string_view source, CompileMeter& meter, Held& held,
                      const RegexOptions& options = {});

}  // namespace halfbyte::grammar
