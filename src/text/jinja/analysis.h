#pragma once

#include "text/jinja/syntax.h"

namespace halfbyte::jinja {

/// Settles what Jinja settles when it compiles: which variables each scope hides, what each macro
/// accepts, and that filters exist and `break` is in a loop. `line` says where an error was thrown.
void analyze(Block& root, int& line);

}  // namespace halfbyte::jinja
