#pragma once

#include <string>

#include "base/json.h"

namespace halfbyte::grammar {

/// A set of JSON types. A "number" is an integer or a fraction.
using Types = unsigned;
inline constexpr Types kNull = 1;
inline constexpr Types kBoolean = 2;
inline constexpr Types kInteger = 4;
inline constexpr Types kFraction = 8;
inline constexpr Types kString = 16;
inline constexpr Types kArray = 32;
inline constexpr Types kObject = 64;
inline constexpr Types kNumber = kInteger | kFraction;
inline constexpr Types kAnyType = 127;

/// A value of `enum` or `const`.
struct Constant {
    Types type = 0;
    std::string json;
    std::string identity;  // equal where JSON Schema holds the values equal
    std::string text;      // of a string
    double number = 0;
};

Types type_named(const Json& name);
bool is_whole(const Json& value);
std::string identity_of(const Json& value);
Constant constant_of(const Json& value);

}  // namespace halfbyte::grammar
