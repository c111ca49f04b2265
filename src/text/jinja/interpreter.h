#pragma once

#include <string>

#include "text/jinja/syntax.h"

namespace halfbyte::jinja {

/// Runs an analysed template. `line` follows the work, and so says where an error was thrown.
std::string interpret(const Block& root, const Dict& variables, int& line);

}  // namespace halfbyte::jinja
