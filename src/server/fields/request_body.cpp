#include "server/fields/request_body.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/json_weight.h"
#include "base/parse_json.h"
#include "server/api_error.h"

namespace halfbyte {
namespace {

/// A small body may be as dense as it likes: its tree may grow to this.
constexpr std::size_t kTreeFloorBytes = 8 << 20;

}  // namespace

RequestBody::RequestBody(std::string_view text, const Limits& limits, const Requester& requester)
    : text_bytes_(text.size()),
      growth_(limits.json_growth),
      meter_(requester, "reading the request") {
    try {
        json_ = std::make_unique<Json>(parse(text, limits.json_depth, tree_bytes_));
    } catch (const JsonError& error) {
        throw ApiError(
            400, fmt::format("The request's body {}{}.", error.what(),
                             error.kind == JsonError::Kind::depth ? " (--max-json-depth)" : ""));
    }
    if (!json_->is_object()) {
        dismantle(*json_);
        throw ApiError(400, fmt::format("The request's body must be a JSON object, but is {}.",
                                        describe_value(*json_)));
    }
}

RequestBody::~RequestBody() {
    dismantle(*json_);
}

Json RequestBody::parse(std::string_view text, int max_depth, std::size_t& tally) {
    const JsonWeight weight = weigh_json_text(text, max_depth, meter_.requester());
    tally += weight.tree_bytes();
    check_growth(tally + weight.parser_bytes, kTreeFloorBytes);

    meter_.spend(weight.tree_bytes() + weight.parser_bytes);
    Json json = parse_json(text, {max_depth}, meter_.requester());
    meter_.refund(weight.parser_bytes);
    return json;
}

void RequestBody::check_growth(std::size_t bytes, std::size_t floor) const {
    if (bytes > std::max(growth_ * text_bytes_, floor)) {
        throw ApiError(400, fmt::format("The request's body is too dense: reading it would take {} "
                                        "times its size, over the limit of {} (--max-json-growth).",
                                        (bytes + text_bytes_ - 1) / text_bytes_, growth_));
    }
}

}  // namespace halfbyte
