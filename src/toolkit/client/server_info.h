#pragma once

// Asks a server what it serves.

#include <cstdint>
#include <optional>
#include <string>

#include "toolkit/client/api_client.h"

namespace halfbyte {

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
