#pragma once

// A template is parsed, analysed and then run. Each stage keeps `line` at its work, which so says
// where an error was thrown.

#include <string>
#include <string_view>

#include "text/jinja/syntax.h"

namespace halfbyte::jinja {

Block parse(std::string_view source, int& line);

/// Settles what Jinja settles when it compiles: which variables each scope hides, what each macro
/// accepts, and that filters exist and `break` is in a loop.
void analyze(Block& root, int& line);

std::string interpret(const Block& root, const Dict& variables, int& line);

}  // namespace halfbyte::jinja
