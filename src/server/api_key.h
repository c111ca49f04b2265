#pragma once

#include <string_view>

#include "server/http.h"

namespace halfbyte {

/// Throws a 401 unless the request has `key`, as a bearer token or in x-api-key.
void check_api_key(const HttpRequest& request, std::string_view key);

}  // namespace halfbyte
