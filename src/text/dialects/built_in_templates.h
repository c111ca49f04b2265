#pragma once

#include <optional>
#include <string>

#include "base/json.h"

namespace halfbyte {

/// A chat template for the model of this config.json, if its makers publish none.
std::optional<std::string> built_in_template(const Json& config);

}  // namespace halfbyte
