#pragma once

#include "base/json.h"
#include "base/json_weight.h"
#include "text/jinja/value.h"

namespace halfbyte::jinja {

/// What Python's `json.loads` would give. Broken UTF-8 becomes U+FFFD.
Value from_json(const Json& json);

/// The most that `from_json` allocates.
std::size_t bytes_as_values(const JsonWeight& weight);

}  // namespace halfbyte::jinja
