#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace halfbyte {

/// Byte-level vocabularies spell each byte as one visible character: a space is "Ġ".
std::string spelling_of(unsigned char byte);

/// Nothing if the spelling has a character that stands for no byte.
std::optional<std::string> bytes_from_spelling(std::string_view spelling);

}  // namespace halfbyte
