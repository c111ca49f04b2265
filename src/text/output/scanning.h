#pragma once

// The parsers read one byte at a time, so what they find cannot depend on how the text was cut.

#include <string>
#include <string_view>
#include <utility>

#include "text/output/markup.h"

namespace halfbyte {

inline bool is_blank(char byte) {
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

/// Holds back the bytes that may be the start of a marker.
class MarkerScanner {
public:
    struct Step {
        std::string text;         // now known to be no part of a marker
        std::string_view marker;  // the one that the byte completes, if any
    };

    Step push(char byte, MarkerList markers, std::string_view one_more = {});

    const std::string& held() const { return held_; }
    std::string take_held() { return std::exchange(held_, {}); }

private:
    std::string held_;
};

/// Follows the strings and brackets of JSON, and checks nothing else.
class JsonTracker {
public:
    /// The byte as JSON must have it: models forget to escape line ends and tabs in strings.
    std::string push(char byte);

    int depth() const { return depth_; }
    bool in_string() const { return in_string_; }

private:
    int depth_ = 0;
    bool in_string_ = false;
    bool after_backslash_ = false;
};

/// As it stands between the quotes of a JSON string.
std::string json_escaped(std::string_view text);

}  // namespace halfbyte
