#include "toolkit/client/server_info.h"

#include <algorithm>

#include "base/error.h"
#include "base/json_fields.h"
#include "toolkit/client/replies.h"

namespace halfbyte {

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
