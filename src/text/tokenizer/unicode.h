#pragma once

#include <string>
#include <string_view>

#include "base/meter.h"

// Unicode as the tokenizers library sees it. Its regular expressions know a newer version than
// PCRE2 does, and its normalizer an older one than utf8proc. All texts here are valid UTF-8.

namespace halfbyte {

/// The result is charged to `meter`.
std::string to_nfc(std::string_view text, Meter& meter);

/// A text with the same byte offsets, on which PCRE2's character classes match as Oniguruma's do
/// on the original.
std::string with_stand_ins(std::string_view text, Meter& meter);

bool is_whitespace(char32_t code);

/// Letters, marks, digits and connectors: `\w`.
bool is_word_character(char32_t code);

}  // namespace halfbyte
