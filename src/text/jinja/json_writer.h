#pragma once

#include <optional>
#include <string>

#include "text/jinja/value.h"

namespace halfbyte::jinja {

struct JsonStyle {
    bool ensure_ascii = false;
    bool sort_keys = false;
    /// With one, even an empty one, every item gets a line.
    std::optional<std::string> indent;
    std::string item_separator = ", ";
    std::string key_separator = ": ";
};

/// Python's `json.dumps`.
std::string to_json_text(const Value& value, const JsonStyle& style);

}  // namespace halfbyte::jinja
