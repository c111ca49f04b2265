#pragma once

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

}  // namespace halfbyte::jinja
