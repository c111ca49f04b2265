#pragma once

#include "base/json.h"
#include "text/jinja/value.h"

namespace halfbyte::jinja {

/// What Python's `json.loads` would give. Broken UTF-8 becomes U+FFFD.
Value from_json(const Json& json);

}  // namespace halfbyte::jinja
