#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace halfbyte::jinja {

enum class TokenKind {
    text,
    output_begin,
    output_end,
    tag_begin,
    tag_end,
    name,
    symbol,
    string,
    number,
    end,
};

struct Token {
    TokenKind kind = TokenKind::end;
    int line = 0;
    /// As written; for text and strings, what they stand for.
    std::string text;
    Value number;
};

/// Comments and trimmed space are gone from the result, whose last token is `end`. `line` follows
/// the work, and so says where an error was thrown.
std::vector<Token> tokenize(std::string_view source, int& line);

}  // namespace halfbyte::jinja
