#pragma once

#include <string>
#include <string_view>

namespace halfbyte {

/// A file's bytes as UTF-8, from whichever encoding they are in. `name` is for messages.
std::string decode_text(std::string bytes, const std::string& name);

/// Valid UTF-8 in normal form C, with "\n" for every line end.
std::string normalize_text(std::string_view text);

}  // namespace halfbyte
