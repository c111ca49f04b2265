#pragma once

// Python's conversions between values and text.

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace halfbyte::jinja {

/// Python's `str`. A string is returned as it is, mark and all.
Value stringify(const Value& value);

/// Python's `repr`. Values that Python prints with an address are refused.
std::string repr(const Value& value);

/// `\xe9`, `\u4e2d` or `\U0001f600`.
std::string escape_code_point(char32_t code);

/// The value as a marked string: escaped for HTML, unless it is marked already.
Value escape_html(const Value& value);

/// `count` copies, or nothing if that is negative.
std::string repeat(std::string_view text, Int count);

/// Python's `pattern % values`.
Value format_percent(const Value& pattern, const Value& values);

/// Python's `pattern.format(*positional, **named)`.
Value format_braces(std::string_view pattern, std::span<const Value> positional, const Dict& named,
                    Budget& budget);

/// Python's `int` of a number.
Int truncate_to_int(const Value& number);

/// Python's `int(text, base)`, or nothing if it is no such number. Base 0 reads a prefix.
std::optional<Int> parse_integer(std::string_view text, Int base);

/// Python's `float(text)`, or nothing.
std::optional<double> parse_float(std::string_view text);

}  // namespace halfbyte::jinja
