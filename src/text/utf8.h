#pragma once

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
};

/// Replaces each broken sequence with U+FFFD, as Python and Rust do.
std::string to_valid_utf8(std::string_view bytes);

}  // namespace halfbyte
