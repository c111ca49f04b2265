#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace halfbyte::jinja {

/// `line` follows the work, and so says where an error was thrown.
Block parse(std::string_view source, int& line);

}  // namespace halfbyte::jinja
