#pragma once

// What is checked of a source before it is parsed. `name` begins an error's message.

#include <cstddef>
#include <string_view>

#include "text/grammar/output_rules.h"

namespace halfbyte::grammar {

/// Of a schema, a regex or a Lark grammar.
void check_size(std::string_view source, std::string_view name, const GrammarLimits& limits);

/// Copying JSON recurses, and finding a key takes linear time, so both are bounded before parsing.
/// Returns at least the number of values.
std::size_t check_outline(std::string_view text, std::string_view name, int schema_depth);

}  // namespace halfbyte::grammar
