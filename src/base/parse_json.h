#pragma once

// All JSON from outside is parsed here, in linear time and to a limited depth.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json.h"

namespace halfbyte {

struct Requester;

struct JsonRules {
    int max_depth = 512;  // copying, comparing and printing a value all recurse
    bool comments = false;
};

/// The message lacks its subject, as in "is not valid JSON: ...", and may quote the text.
class JsonError : public Error {
public:
    enum class Kind { syntax, large_number, depth };

    JsonError(const std::string& message, Kind cause, std::size_t bytes_read)
        : Error(message), kind(cause), byte(bytes_read) {}

    Kind kind;
    std::size_t byte;  // of a wrong syntax, from 1; past the end if the text stops too soon
};

/// Of a key that repeats, the last value counts. Throws JsonError.
Json parse_json(std::string_view text, const JsonRules& rules = {});

/// It ends if the requester leaves. `weigh_json_text` tells the caller what to reserve.
Json parse_json(std::string_view text, const JsonRules& rules, const Requester& requester);

std::optional<Json> try_parse_json(std::string_view text, const JsonRules& rules = {});

}  // namespace halfbyte
