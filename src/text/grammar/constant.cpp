#include "text/grammar/constant.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "base/error.h"

namespace halfbyte::grammar {

Types type_named(const Json& name) {
    static const std::map<std::string, Types> types = {
        {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kNumber},
        {"string", kString}, {"array", kArray},     {"object", kObject}};
    const auto found = name.is_string() ? types.find(name.get<std::string>()) : types.end();
    if (found == types.end()) {
        fail("{} is not a type", name.dump());
    }
    return found->second;
}

bool is_whole(const Json& value) {
    return value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
}

std::string identity_of(const Json& value) {
    if (value.is_number_float() && is_whole(value)) {
        return fmt::format("{:.0f}", value.get<double>() + 0.0);
    }
    if (!value.is_structured()) {
        return value.dump();
    }
    std::vector<std::string> parts;
    for (const auto& [key, part] : value.items()) {
        parts.push_back(Json(key).dump() + identity_of(part) + ",");
    }
    std::ranges::sort(parts);
    std::string identity = value.is_array() ? "[" : "{";
    for (const std::string& part : parts) {
        identity += part;
    }
    return identity + "}";
}

Constant constant_of(const Json& value) {
    Constant constant{.json = value.dump(), .identity = identity_of(value)};
    if (value.is_number()) {
        constant.type = is_whole(value) ? kInteger : kFraction;
        constant.number = value.get<double>();
    } else {
        constant.type = type_named(value.type_name());
        constant.text = value.is_string() ? value.get<std::string>() : "";
    }
    return constant;
}

}  // namespace halfbyte::grammar
