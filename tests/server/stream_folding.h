#pragma once

#include <string_view>

#include "base/json.h"

namespace halfbyte {

inline constexpr const char* kMessages = "/v1/messages";
inline constexpr const char* kResponses = "/v1/responses";

/// The body that a client of the API at `path` builds from a stream, less its ids and times. Fails
/// the test if the events come in an order that the API forbids.
Json fold_stream(std::string_view path, std::string_view stream);

/// An unstreamed body, in that form.
Json comparable(std::string_view path, Json body);

}  // namespace halfbyte
