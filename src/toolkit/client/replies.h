#pragma once

// Reading what a server sent, which may have any shape.

#include <string>
#include <string_view>

#include "base/json.h"
#include "toolkit/client/api_client.h"

namespace halfbyte {

Json parse_or_null(std::string_view text);

/// Empty, or 0, for a value of another type.
std::string text_of(const Json& json);
int count_of(const Json& json);

/// The message of an error's body, on one line.
std::string server_message(std::string_view body);

/// "HTTP 400: the prompt is too long"
std::string describe(const ApiReply& reply);

/// Throws if the server has refused the key.
void check_key(const ApiReply& reply, const ApiUrl& url);

}  // namespace halfbyte
