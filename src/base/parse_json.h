#pragma once

// All JSON from outside is parsed here, in linear time and to a limited depth.

#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"

namespace halfbyte {

struct Requester;

/// A large array or object whose entries are handed over as they are read. It stays empty in the
/// tree.
struct JsonStream {
    std::vector<std::string_view> path;  // the keys that lead to it
    bool is_object = false;
    std::function<void(const std::string& key, Json& entry)> take;  // an array has empty keys
};

struct JsonRules {
    int max_depth = 512;  // copying, comparing and printing a value all recurse
    std::size_t max_members = std::numeric_limits<std::size_t>::max();  // of one object
    bool comments = false;
    std::vector<JsonStream> streams;
};

/// The message lacks its subject, as in "is not valid JSON: ...", and may quote the text.
class JsonError : public Error {
public:
    enum class Kind { syntax, large_number, depth, members };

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
