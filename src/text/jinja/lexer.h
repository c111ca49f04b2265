#pragma once

#include <algorithm>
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

/// The parsers' place in the tokens. It keeps `line` at the next token's, for errors.
class TokenStream {
public:
    TokenStream(std::vector<Token> tokens, int& line) : tokens_(std::move(tokens)), line_(line) {
        line_ = peek().line;
    }

    const Token& peek(std::size_t ahead = 0) const {
        return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
    }

    const Token& next() {
        const Token& token = peek();
        ++position_;
        line_ = peek().line;
        return token;
    }

    int line() const { return line_; }

    bool at(TokenKind kind) const { return peek().kind == kind; }

    /// `word` is a name or a symbol.
    bool at(std::string_view word, std::size_t ahead = 0) const {
        const Token& token = peek(ahead);
        return (token.kind == TokenKind::name || token.kind == TokenKind::symbol) &&
               token.text == word;
    }

    bool accept(std::string_view word) {
        const bool found = at(word);
        if (found) {
            next();
        }
        return found;
    }

    void expect(std::string_view word) {
        if (!accept(word)) {
            reject(fmt::format("'{}'", word));
        }
    }

    const Token& expect(TokenKind kind, std::string_view description) {
        if (!at(kind)) {
            reject(description);
        }
        return next();
    }

    Value expect_name() { return Value::string(expect(TokenKind::name, "a name").text); }

    [[noreturn]] void reject(std::string_view wanted) const {
        const std::string_view quote = at(TokenKind::end) ? "" : "'";
        fail("expected {}, not {}{}{}", wanted, quote, peek().text, quote);
    }

    [[nodiscard]] Descent descend() { return {depth_, kMaxNesting}; }

private:
    std::vector<Token> tokens_;
    std::size_t position_ = 0;
    int& line_;
    int depth_ = 0;
};

}  // namespace halfbyte::jinja
