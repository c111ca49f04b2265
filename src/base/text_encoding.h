#pragma once

#include <string>
#include <string_view>

namespace halfbyte {

/// A file's bytes as UTF-8 with "\n" line ends. They may be UTF-8 or UTF-16, with or without a
/// byte-order mark, or Windows-1252, and need not be the `whole` file. `name` is for messages.
std::string decode_text(std::string_view bytes, bool whole, const std::string& name);

/// Of UTF-8, where the rest must stay byte for byte as it is.
void drop_byte_order_mark(std::string& text);

/// With "\n" for every line end.
std::string unify_line_ends(std::string_view text);

/// Valid UTF-8 in normal form C. Not for JSON as a whole: an accent would join the n of "\n".
std::string compose_accents(std::string_view text);

}  // namespace halfbyte
