#pragma once

#include <string>
#include <string_view>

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

inline bool is_ascii_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

}  // namespace halfbyte
