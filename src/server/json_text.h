#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace halfbyte {

/// Parses JSON from a client in linear time. Throws Error if it is invalid or nested too deeply.
Json parse_client_json(std::string_view text, int max_depth);

/// Null unless `text` is a valid JSON object.
Json parse_object(std::string_view text, int max_depth);

/// Compact JSON. Broken UTF-8 becomes U+FFFD.
std::string to_text(const Json& json);

}  // namespace halfbyte
