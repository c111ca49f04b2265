#include "text/jinja/lexer.h"

#include <algorithm>

#include "base/text_encoding.h"
#include "text/jinja/conversions.h"
#include "text/jinja/unicode.h"
#include "text/utf8.h"

namespace halfbyte::jinja {
namespace {

constexpr std::size_t kNotFound = std::string_view::npos;
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";

bool starts_with_any(std::string_view text, std::string_view letters) {
    return !text.empty() && is_one_of(text.front(), letters);
}

bool skip(std::string_view& text, std::string_view prefix) {
    const bool found = text.starts_with(prefix);
    text.remove_prefix(found ? prefix.size() : 0);
    return found;
}

/// Digits with single underscores between them.
bool skip_digits(std::string_view& text, std::string_view digits) {
    const bool found = starts_with_any(text, digits);
    while (take_one_of(text, digits)) {
        if (text.starts_with('_') && starts_with_any(text.substr(1), digits)) {
            text.remove_prefix(1);
        }
    }
    return found;
}

/// Skips `%}` or `#}` with its sign, and the space that it trims: all after a minus, none after a
/// plus, and otherwise one newline.
bool skip_closer(std::string_view& text, std::string_view closer) {
    std::string_view rest = text;
    const bool trims_all = skip(rest, "-");
    const bool keeps_all = !trims_all && skip(rest, "+");
    if (!skip(rest, closer)) {
        return false;
    }
    if (trims_all) {
        rest = strip_left(rest);
    } else if (!keeps_all) {
        skip(rest, "\n");
    }
    text = rest;
    return true;
}

/// `}}`, and the `%}` of `raw`, keep the newline after them.
bool skip_plain_closer(std::string_view& text, std::string_view closer) {
    return text.starts_with('-') ? skip_closer(text, closer) : skip(text, closer);
}

/// Skips `{% word`, and the space after it.
bool skip_tag_named(std::string_view& text, std::string_view word) {
    std::string_view rest = text.substr(2);
    take_one_of(rest, "+-");
    rest = strip_left(rest);
    if (!text.starts_with("{%") || !skip(rest, word)) {
        return false;
    }
    text = strip_left(rest);
    return true;
}

char32_t take_hex_escape(std::string_view& text, std::size_t length) {
    const std::string_view digits = text.substr(0, length);
    if (digits.size() < length || digits.find_first_not_of(kHexDigits) != kNotFound) {
        fail("an escape in a string needs {} hexadecimal digits", length);
    }
    text.remove_prefix(length);
    return *parse_integer(digits, 16);
}

/// Reads what follows a backslash.
void append_escape(std::string& out, std::string_view& text) {
    const std::size_t octal =
        std::min(text.substr(0, 3).find_first_not_of("01234567"), text.substr(0, 3).size());
    if (octal > 0) {
        append_code_point(out, *parse_integer(text.substr(0, octal), 8));
        text.remove_prefix(octal);
        return;
    }
    const char32_t code = pop_front(text);
    if (const auto at = std::u32string_view(U"\\'\"abfnrtv").find(code); at != kNotFound) {
        out += "\\'\"\a\b\f\n\r\t\v"[at];
    } else if (const auto rank = std::u32string_view(U"xuU").find(code); rank != kNotFound) {
        append_code_point(out, take_hex_escape(text, 2U << rank));
    } else if (code == 'N') {
        fail("the escape \\N is not supported");
    } else if (code > 0x7F) {
        out += escape_code_point(code);  // An accident of how Jinja decodes strings.
    } else if (code != '\n') {
        out += {'\\', static_cast<char>(code)};
    }
}

class Lexer {
public:
    Lexer(std::string_view source, int& line) : source_(source), rest_(source), line_(line) {}

    std::vector<Token> run() && {
        while (!rest_.empty()) {
            read_text(find_opener());
            if (rest_.starts_with("{#")) {
                skip_comment();
            } else if (!rest_.empty() && !read_raw()) {
                read_code();
            }
        }
        emit(TokenKind::end, "the end of the template");
        return std::move(tokens_);
    }

private:
    void emit(TokenKind kind, std::string_view text, Value number = {}) {
        tokens_.push_back({kind, line_, std::string(text), std::move(number)});
    }

    /// Moves on to `rest`, and returns what was passed.
    std::string_view move_to(std::string_view rest) {
        const std::string_view passed = rest_.substr(0, rest_.size() - rest.size());
        line_ += std::count(passed.begin(), passed.end(), '\n');
        rest_ = rest;
        return passed;
    }

    char previous_byte() const {
        return rest_.size() == source_.size() ? '\n' : source_[source_.size() - rest_.size() - 1];
    }

    std::size_t find_opener() const {
        std::size_t at = rest_.find('{');
        while (at != kNotFound && !starts_with_any(rest_.substr(at + 1), "{%#")) {
            at = rest_.find('{', at + 1);
        }
        return std::min(at, rest_.size());
    }

    /// Emits the text up to an opener, less the space that the opener trims.
    void read_text(std::size_t length) {
        std::string_view text = rest_.substr(0, length);
        const std::string_view opener = rest_.substr(length, 3);
        if (opener.ends_with('-')) {
            text = strip_right(text);
        } else if (!opener.empty() && !opener.ends_with('+') && !opener.starts_with("{{")) {
            const std::size_t line_start = text.rfind('\n') + 1;
            if ((line_start > 0 || previous_byte() == '\n') &&
                strip_left(text.substr(line_start)).empty()) {
                text = text.substr(0, line_start);
            }
        }
        if (!text.empty()) {
            emit(TokenKind::text, text);
        }
        move_to(rest_.substr(length));
    }

    void skip_comment() {
        std::string_view rest = rest_.substr(2);
        take_one_of(rest, "+-");
        while (!skip_closer(rest, "#}")) {
            if (rest.empty()) {
                fail("the comment is not closed");
            }
            rest.remove_prefix(1);
        }
        move_to(rest);
    }

    bool read_raw() {
        std::string_view rest = rest_;
        if (!skip_tag_named(rest, "raw") || !skip_plain_closer(rest, "%}")) {
            return false;
        }
        move_to(rest);
        for (auto at = rest_.find("{%"); at != kNotFound; at = rest_.find("{%", at + 1)) {
            rest = rest_.substr(at);
            if (skip_tag_named(rest, "endraw") && skip_closer(rest, "%}")) {
                read_text(at);
                move_to(rest);
                return true;
            }
        }
        fail("'raw' is not closed by 'endraw'");
    }

    void read_code() {
        const bool is_tag = rest_.starts_with("{%");
        emit(is_tag ? TokenKind::tag_begin : TokenKind::output_begin, rest_.substr(0, 2));
        rest_.remove_prefix(2);
        take_one_of(rest_, "+-");
        open_braces_ = 0;
        for (move_to(strip_left(rest_)); !rest_.empty(); move_to(strip_left(rest_))) {
            if (open_braces_ == 0 && read_closer(is_tag)) {
                return;
            }
            if (starts_with_any(rest_, kDigits)) {
                read_number();
            } else if (starts_with_any(rest_, "'\"")) {
                read_string();
            } else if (!read_name()) {
                read_symbol();
            }
        }
    }

    bool read_closer(bool is_tag) {
        std::string_view rest = rest_;
        if (!(is_tag ? skip_closer(rest, "%}") : skip_plain_closer(rest, "}}"))) {
            return false;
        }
        emit(is_tag ? TokenKind::tag_end : TokenKind::output_end, is_tag ? "%}" : "}}");
        move_to(rest);
        return true;
    }

    void read_number() {
        std::string_view rest = rest_;
        skip_digits(rest, kDigits);
        const std::size_t after_whole_part = rest.size();
        if (previous_byte() != '.') {  // In `a.0.1` both numbers are indices.
            if (auto ahead = rest; skip(ahead, ".") && skip_digits(ahead, kDigits)) {
                rest = ahead;
            }
            if (auto ahead = rest; take_one_of(ahead, "eE")) {
                take_one_of(ahead, "+-");
                rest = skip_digits(ahead, kDigits) ? ahead : rest;
            }
        }
        if (rest.size() != after_whole_part) {
            const std::string_view numeral = move_to(rest);
            emit(TokenKind::number, numeral, Value::floating(*parse_float(numeral)));
        } else {
            read_integer();
        }
    }

    void read_integer() {
        std::string_view rest = rest_;
        if (skip(rest, "0") && take_one_of(rest, "bBoOxX")) {
            skip(rest, "_");
            skip_digits(rest, kHexDigits);
        } else {
            rest = rest_;
            skip_digits(rest, rest.starts_with('0') ? "0" : kDigits);
        }
        const std::string_view numeral = move_to(rest);
        const auto number = parse_integer(numeral, 0);
        if (!number) {
            fail("'{}' is not a number", numeral);
        }
        emit(TokenKind::number, numeral, Value::integer(*number));
    }

    void read_string() {
        std::string text;
        std::string_view rest = rest_.substr(1);
        while (!skip(rest, rest_.substr(0, 1))) {
            if (rest.size() < 2) {
                fail("the string is not closed");
            }
            if (skip(rest, "\\")) {
                append_escape(text, rest);
            } else {
                append_code_point(text, pop_front(rest));
            }
        }
        emit(TokenKind::string, text);
        move_to(rest);
    }

    bool read_name() {
        const std::string_view name = move_to(drop_while(rest_, pop_front, [](char32_t code) {
            return code == '_' || is_letter(code) || is_decimal(code);
        }));
        if (!name.empty()) {
            emit(TokenKind::name, name);
        }
        return !name.empty();
    }

    void read_symbol() {
        for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
            if (skip(rest_, pair)) {
                emit(TokenKind::symbol, pair);
                return;
            }
        }
        const std::string_view symbol = rest_.substr(0, byte_offset(rest_, 1));
        if (!take_one_of(rest_, "+-*/%~<>=.:|,()[]{}")) {
            fail("unexpected character '{}'", symbol);
        }
        open_braces_ += (symbol == "{" ? 1 : 0) - (symbol == "}" && open_braces_ > 0 ? 1 : 0);
        emit(TokenKind::symbol, symbol);
    }

    std::string_view source_;
    std::string_view rest_;
    int& line_;
    int open_braces_ = 0;
    std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, int& line) {
    const std::string lines = unify_line_ends(source);
    const std::string_view text(lines.data(), lines.size() - (lines.ends_with('\n') ? 1 : 0));
    line = 1;
    if (const auto broken = find_invalid_utf8(text)) {
        line += std::ranges::count(text.substr(0, *broken), '\n');
        fail("the text is not valid UTF-8");
    }
    return Lexer(text, line).run();
}

}  // namespace halfbyte::jinja
