#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace halfbyte::grammar {

/// A regex for the usual strings of a JSON Schema format, all valid and of bounded length.
std::optional<std::string> format_regex(std::string_view format);

/// Whether the format only says how to show or use a string, as "password" does.
bool is_descriptive_format(std::string_view format);

}  // namespace halfbyte::grammar
