#pragma once

// Python's view of text, on valid UTF-8.

#include <string>
#include <string_view>

namespace halfbyte::jinja {

/// Removes the first or the last code point of a text that is not empty, and returns it.
char32_t pop_front(std::string_view& text);
char32_t pop_back(std::string_view& text);

inline bool is_one_of(char letter, std::string_view letters) {
    return letters.find(letter) != std::string_view::npos;
}

/// Removes and returns the first character if it is one of the ASCII `letters`; else gives zero.
inline char take_one_of(std::string_view& text, std::string_view letters) {
    if (text.empty() || !is_one_of(text.front(), letters)) {
        return 0;
    }
    return static_cast<char>(pop_front(text));
}

/// What is left of `text` once `pop` has removed every code point that `passes` at that end.
template <class Passes>
std::string_view drop_while(std::string_view text, char32_t (*pop)(std::string_view&),
                            const Passes& passes) {
    for (std::string_view rest = text; !rest.empty() && passes(pop(rest));) {
        text = rest;
    }
    return text;
}

/// Throws if there is no such character, as for a surrogate.
void append_code_point(std::string& text, char32_t code);

std::size_t count_code_points(std::string_view text);

/// Where the code point at `index` starts, or the size of the text if it has fewer.
std::size_t byte_offset(std::string_view text, std::size_t index);

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_letter(char32_t code);
bool is_decimal(char32_t code);
bool is_alphanumeric(char32_t code);
bool is_printable(char32_t code);

std::string_view strip_left(std::string_view text);
std::string_view strip_right(std::string_view text);

std::string to_upper(std::string_view text);
std::string to_lower(std::string_view text);
std::string to_capitalized(std::string_view text);
std::string to_title(std::string_view text);

/// Whether there are letters with case, and all have this one.
bool is_upper(std::string_view text);
bool is_lower(std::string_view text);

}  // namespace halfbyte::jinja
