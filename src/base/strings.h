#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace halfbyte {

inline std::string_view trimmed(std::string_view text) {
    constexpr std::string_view kSpaces = " \t\r\n\f\v";
    const std::size_t first = text.find_first_not_of(kSpaces);
    if (first == std::string_view::npos) {
        return {};
    }
    return text.substr(first, text.find_last_not_of(kSpaces) + 1 - first);
}

inline std::string ascii_lower_case(std::string_view text) {
    std::string lower(text);
    for (char& letter : lower) {
        if (letter >= 'A' && letter <= 'Z') {
            letter += 'a' - 'A';
        }
    }
    return lower;
}

inline bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
    return std::ranges::find(words, word) != words.end();
}

/// The trimmed pieces between the separators: at least one.
inline std::vector<std::string> split_list(std::string_view text, char separator = ',') {
    std::vector<std::string> pieces;
    for (std::size_t first = 0; first <= text.size();) {
        const std::size_t end = std::min(text.find(separator, first), text.size());
        pieces.emplace_back(trimmed(text.substr(first, end - first)));
        first = end + 1;
    }
    return pieces;
}

inline bool is_ascii_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

}  // namespace halfbyte
