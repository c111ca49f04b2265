#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace halfbyte {

/// Turns a stream of bytes into whole characters. However the bytes are cut, the pieces join to
/// the same text as `to_valid_utf8` gives.
class Utf8Stream {
public:
    /// The characters that `bytes` completes.
    std::string push(std::string_view bytes);

    /// U+FFFD if the stream ends inside a character, else nothing.
    std::string finish();

private:
    std::string unfinished_;
};

/// Replaces each broken sequence with U+FFFD, as Python and Rust do.
std::string to_valid_utf8(std::string_view bytes);

/// The offset of the first broken sequence, if there is one.
std::optional<std::size_t> find_invalid_utf8(std::string_view bytes);

/// Of a valid text.
std::size_t count_characters(std::string_view text);

struct Utf8Char {
    char32_t code = 0;
    std::size_t size = 0;  // in bytes
};

/// The first character of a text that is not empty. A broken sequence reads as U+FFFD.
Utf8Char first_char(std::string_view text);

/// The last character of a valid text that is not empty.
Utf8Char last_char(std::string_view text);

void append_utf8(std::string& text, char32_t code);

}  // namespace halfbyte
