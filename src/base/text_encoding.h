#pragma once

#include <string>
#include <string_view>

namespace halfbyte {

/// A file's bytes as UTF-8, from whichever encoding they are in. `name` is for messages.
std::string decode_text(std::string bytes, const std::string& name);

/// With "\n" for every line end.
std::string unify_line_ends(std::string_view text);

/// Valid UTF-8 in normal form C. Not for JSON as a whole: an accent would join the n of "\n".
std::string compose_accents(std::string_view text);

}  // namespace halfbyte
