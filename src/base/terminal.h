#pragma once

#include <cstddef>
#include <cstdio>

namespace halfbyte {

/// A terminal, unless it calls itself dumb.
bool takes_escape_codes(std::FILE* out);

/// The same, unless NO_COLOR is set.
bool takes_color(std::FILE* out);

/// 80 where `out` does not say.
std::size_t terminal_columns(std::FILE* out);

}  // namespace halfbyte
