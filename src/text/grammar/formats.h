#pragma once

#include <string>
#include <string_view>

#include "text/grammar/count.h"

namespace halfbyte::grammar {

/// A format of JSON Schema. All strings that match its pattern are valid.
struct Format {
    std::string pattern;
    int longest = Count::kUnlimited;
};

/// Null if it is not known.
const Format* find_format(std::string_view name);

}  // namespace halfbyte::grammar
