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

ListedModel find_model(ApiClient& client, const std::string& name) {
    const ApiReply reply = client.fetch("/models");
    if (reply.status == 0 || (reply.status >= 500 && reply.status != 501)) {
        fail("{} does not answer: {}", client.url().shown(), describe(reply));
    }
    const Json list = parse_or_null(reply.body);
    const Json& data = member(list, "data");
    const std::size_t count = data.is_array() ? data.size() : 0;

    ListedModel model = {.name = name};
    if (name.empty()) {
        check_key(reply, client.url());  // only now: a key may be good for generating alone
        if (count != 1) {
            fail("{}/models {}; name the model with --model", client.url().shown(),
                 reply.status == 200 ? fmt::format("lists {} models", count)
                                     : fmt::format("answers HTTP {}", reply.status));
        }
        model.name = text_of(member(data[0], "id"));
    }
    for (std::size_t i = 0; i < count; ++i) {
        if (count > 1 && member(data[i], "id") != model.name) {
            continue;
        }
        const int length = std::max(count_of(member(data[i], "max_model_len")),
                                    count_of(member(data[i], "context_length")));
        if (length > 0) {
            model.context_length = length;
        }
        const Json& created = member(data[i], "created");
        if (member(data[i], "owned_by") == "halfbyte" && created.is_number_integer()) {
            model.started = created.get<std::int64_t>();
        }
    }
    return model;
}

std::string find_tokenizer_path(ApiClient& client) {
    const ApiReply reply = client.fetch("/../get_model_info");  // it stands beside /v1
    return text_of(member(parse_or_null(reply.body), "tokenizer_path"));
}

}  // namespace halfbyte
