#pragma once

// Reading what a server sent, which may have any shape.

#include <cstdint>
#include <optional>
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

struct ListedModel {
    std::string name;
    std::optional<int> context_length;

    /// When its server started, in Unix seconds. Only halfbyte is known to mean that by "created".
    std::optional<std::int64_t> started;
};

/// Asks the server for its models, and throws if it does not answer. With no `name`, it must have
/// only one.
ListedModel find_model(ApiClient& client, const std::string& name);

/// Where the server says that its tokenizer is, as SGLang and halfbyte do. Empty if it does not
/// say.
std::string find_tokenizer_path(ApiClient& client);

}  // namespace halfbyte
