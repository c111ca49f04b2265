#pragma once

// What `bench` and `eval` share as clients of a server.

#include <string>

#include "cli/flags.h"

namespace halfbyte {

Flag client_key_flag(std::string& key);

/// That flag's key, or else the environment's.
std::string client_key(const std::string& given);

Flag extra_body_flag(std::string& json);

}  // namespace halfbyte
