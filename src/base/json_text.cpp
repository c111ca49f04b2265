#include "base/json_text.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "base/parse_json.h"

namespace halfbyte {

Json parse_object(std::string_view text, int max_depth) {
    std::optional<Json> json = try_parse_json(text, {max_depth});
    return json && json->is_object() ? std::move(*json) : Json();
}

std::string to_text(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace halfbyte
