#pragma once

#include <string_view>
#include <vector>

#include "grammar/char_set.h"
#include "grammar/deadline.h"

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

/// Reads what ECMAScript and Python share. An Error's message is a clause, such as
/// "a back-reference at offset 4 is not supported".
RegexNode parse_regex(std::string_view source, const Deadline& deadline);

}  // namespace halfbyte::grammar
