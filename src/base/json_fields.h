#pragma once

// Reading JSON that may have any shape. Unlike nlohmann's errors, these name the field.

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json.h"

namespace halfbyte {

/// nlohmann's message, less its code.
inline std::string_view reason_of(const Json::exception& error) {
    const std::string_view message = error.what();
    return message.substr(message.find("] ") + 2);
}

/// Null if it is not there.
inline const Json& member(const Json& json, const char* name) {
    static const Json missing;
    return json.contains(name) ? json[name] : missing;
}

template <class Value>
Value field(const Json& object, const std::string& name) {
    if (!object.contains(name)) {
        fail("\"{}\" is missing", name);
    }
    try {
        return object[name].get<Value>();
    } catch (const Json::exception& error) {
        fail("\"{}\" is wrong: {}", name, reason_of(error));
    }
}

/// For one that may be null, but must be there.
template <class Value>
std::optional<Value> nullable_field(const Json& object, const std::string& name) {
    if (object.contains(name) && object[name].is_null()) {
        return std::nullopt;
    }
    return field<Value>(object, name);
}

/// For one that may be null or absent.
template <class Value>
Value field_or(const Json& object, const char* name, const Value& fallback = {}) {
    return member(object, name).is_null() ? fallback : field<Value>(object, name);
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
    return value ? Json(*value) : Json();
}

}  // namespace halfbyte
