#pragma once

#include <optional>
#include <string>

#include "base/json.h"

namespace halfbyte {

/// The tools as the TypeScript declarations that Kimi was trained on. Nothing if a schema has no
/// such form, as one with only `oneOf` has not: Moonshot then shows the model JSON too.
std::optional<std::string> typescript_tools(const Json& tools);

}  // namespace halfbyte
