#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/fields/field.h"
#include "server/request_limits.h"

namespace halfbyte {

/// One for each prompt. Two are equal only if the tenant, `cache_salt` and `extra_key` all are.
std::vector<std::string> read_cache_scopes(const Field& body, std::string_view tenant,
                                           std::size_t prompts, const Limits& limits);

}  // namespace halfbyte
