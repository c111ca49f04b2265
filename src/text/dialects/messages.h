#pragma once

// For those who rewrite a chat's messages.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace halfbyte {

/// Empty unless `object` has a string of that key.
std::string_view text_member(const Json& object, std::string_view key);

/// As a template's `tojson` writes it.
std::string python_json(const Json& value, bool sort_keys = false);

/// For each of the tool results that directly follow `turn[0]`, the place of its call in that
/// message. It goes by their ids, and where those do not tell, by their order. Nothing if the
/// message has no calls.
std::vector<std::size_t> calls_of_results(std::span<const Json> turn);

}  // namespace halfbyte
