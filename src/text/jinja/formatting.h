#pragma once

#include <span>
#include <string_view>

#include "text/jinja/value.h"

namespace halfbyte::jinja {

/// Python's `pattern % values`.
Value format_percent(const Value& pattern, const Value& values);

/// Python's `pattern.format(*positional, **named)`.
Value format_braces(std::string_view pattern, std::span<const Value> positional, const Dict& named,
                    Budget& budget);

/// Python's `int` of a number.
Int truncate_to_int(const Value& number);

}  // namespace halfbyte::jinja
