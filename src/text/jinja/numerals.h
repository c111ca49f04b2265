#pragma once

#include <optional>
#include <string_view>

#include "text/jinja/value.h"

namespace halfbyte::jinja {

/// Python's `int(text, base)`, or nothing if it is no such number. Base 0 reads a prefix.
std::optional<Int> parse_integer(std::string_view text, Int base);

/// Python's `float(text)`, or nothing.
std::optional<double> parse_float(std::string_view text);

}  // namespace halfbyte::jinja
