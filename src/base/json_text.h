#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace halfbyte {

/// Null unless `text` is a valid JSON object.
Json parse_object(std::string_view text, int max_depth);

/// Compact JSON. Broken UTF-8 becomes U+FFFD.
std::string to_text(const Json& json);

}  // namespace halfbyte
