#pragma once

#include <optional>
#include <set>
#include <vector>

#include "text/grammar/shape.h"

namespace halfbyte::grammar {

inline constexpr std::size_t kMostKeyClasses = 256;

/// The names that match just these of an object's `patternProperties`.
struct KeyClass {
    std::size_t bytes() const { return names.bytes() + matched.size() * kAroundEntry; }

    Language names;
    std::set<const Language*> matched;
};

/// Nothing if they are too many. They are counted in `held`.
std::optional<std::vector<KeyClass>> undeclared_keys(const Shape& shape, CompileMeter& meter,
                                                     Held& held);

}  // namespace halfbyte::grammar
