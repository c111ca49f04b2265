#include "toolkit/client/replies.h"

#include <algorithm>

#include "base/error.h"
#include "base/json_fields.h"
#include "base/parse_json.h"
#include "base/strings.h"
#include "text/utf8.h"

namespace halfbyte {
namespace {

constexpr std::size_t kLongestDetail = 300;

}  // namespace

Json parse_or_null(std::string_view text) {
    return try_parse_json(text).value_or(nullptr);
}

std::string text_of(const Json& json) {
    return json.is_string() ? json.get<std::string>() : "";
}

int count_of(const Json& json) {
    return json.is_number_unsigned() ? std::min<std::uint64_t>(json.get<std::uint64_t>(), 1 << 30)
                                     : 0;
}

std::string server_message(std::string_view body) {
    const Json json = parse_or_null(body);
    std::string message(body);
    for (const Json* place : {&member(json, "detail"), &member(json, "message"),
                              &member(json, "error"), &member(member(json, "error"), "message")}) {
        message = place->is_string() ? text_of(*place) : message;
    }
    std::ranges::replace_if(message, [](unsigned char byte) { return byte < ' '; }, ' ');
    return to_valid_utf8(trimmed(message).substr(0, kLongestDetail));
}

std::string describe(const ApiReply& reply) {
    return reply.status == 0 ? reply.body
                             : fmt::format("HTTP {}: {}", reply.status, server_message(reply.body));
}

void check_key(const ApiReply& reply, const ApiUrl& url) {
    if (reply.status == 401 || reply.status == 403) {
        fail(
            "{} refuses the request (HTTP {}); check --api-key, or OPENAI_API_KEY and "
            "OPENAI_BASE_URL",
            url.shown(), reply.status);
    }
}

}  // namespace halfbyte
