#pragma once

// What `bench` and `eval` share as clients of a server.

#include <string>

#include "cli/flags/flags.h"
#include "toolkit/client/api_client.h"

namespace halfbyte {

Flag client_key_flag(std::string& key);

/// That flag's key, or else the environment's if it is meant for this server.
std::string client_key(const ApiOptions& given);

Flag extra_body_flag(std::string& json);

}  // namespace halfbyte
