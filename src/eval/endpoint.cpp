#include "eval/endpoint.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "text/utf8.h"

namespace halfbyte::eval {
namespace {

constexpr std::size_t kLongestDetail = 300;

Json parse_or_null(const std::string& text) {
    Json json = Json::parse(text, nullptr, false);
    if (json.is_discarded()) {
        json = nullptr;
    }
    return json;
}

/// Null if it is not there: a reply may have any shape.
const Json& member(const Json& json, const char* key) {
    static const Json missing;
    return json.contains(key) ? json[key] : missing;
}

std::string text_of(const Json& json) {
    return json.is_string() ? json.get<std::string>() : "";
}

int count_of(const Json& json) {
    return json.is_number_unsigned() ? std::min<std::uint64_t>(json.get<std::uint64_t>(), 1 << 30)
                                     : 0;
}

/// On one line.
std::string server_message(const std::string& body) {
    const Json json = parse_or_null(body);
    std::string message = body;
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
        fail("{} refuses the request (HTTP {}); check --api-key or OPENAI_API_KEY", url.shown(),
             reply.status);
    }
}

/// Servers that split the reasoning off send it in a field of its own, which is left unread.
std::string final_text(const Json& content) {
    constexpr std::string_view kEnd = "</think>";
    std::string text = text_of(content);
    if (content.is_array()) {
        for (const Json& part : content) {
            text += text_of(member(part, "text"));
        }
    }
    if (const std::size_t end = text.rfind(kEnd); end != std::string::npos) {
        return text.substr(end + kEnd.size());
    }
    return trimmed(text).starts_with("<think>") ? "" : text;
}

}  // namespace

std::string parse_extra_body(const std::string& text) {
    const Json json = parse_or_null(text);
    if (!json.is_object()) {
        fail("must be a JSON object, but is '{}'", text);
    }
    return json.dump();
}

Endpoint::Endpoint(ApiOptions options, std::string model)
    : client_(std::move(options)), model_(std::move(model)) {
    const ApiReply reply = list_models();
    const Json list = parse_or_null(reply.body);
    const Json& data = member(list, "data");
    const std::size_t count = data.is_array() ? data.size() : 0;

    if (model_.empty() && count != 1) {
        fail("{}/models {}; name the model with --model", client_.url().shown(),
             reply.status == 200 ? fmt::format("lists {} models", count)
                                 : fmt::format("answers HTTP {}", reply.status));
    }
    if (model_.empty()) {
        model_ = text_of(member(data[0], "id"));
    }
    for (std::size_t i = 0; i < count; ++i) {
        const int length = std::max(count_of(member(data[i], "max_model_len")),
                                    count_of(member(data[i], "context_length")));
        if (length > 0 && (count == 1 || member(data[i], "id") == model_)) {
            context_length_ = length;
        }
    }
}

ApiReply Endpoint::list_models() {
    ApiReply reply = client_.fetch("/models");
    if (reply.status == 0 || (reply.status >= 500 && reply.status != 501)) {
        fail("{} does not answer: {}", client_.url().shown(), describe(reply));
    }
    if (model_.empty()) {  // a key may be good for generating and not for listing
        check_key(reply, client_.url());
    }
    return reply;
}

void Endpoint::check_alive() {
    list_models();
}

std::string Endpoint::request_body(const Query& query) const {
    const Decoding& decoding = query.decoding;
    Json body = {{"model", model_}, {"temperature", decoding.temperature}};
    if (query.chat) {
        body["messages"].push_back({{"role", "user"}, {"content", query.prompt}});
    } else {
        body["prompt"] = query.prompt;
    }
    if (decoding.max_tokens) {
        body["max_tokens"] = *decoding.max_tokens;
    }
    if (decoding.top_p) {
        body["top_p"] = *decoding.top_p;
    }
    if (decoding.temperature > 0) {
        body["seed"] = decoding.seed;
    }
    if (!query.stop.empty()) {
        body["stop"] = query.stop;
    }
    if (!decoding.extra_body.empty()) {
        body.merge_patch(parse_or_null(decoding.extra_body));
    }
    return body.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Response Endpoint::read_reply(const ApiReply& reply, bool chat) const {
    check_key(reply, client_.url());
    if (reply.status == 0) {
        return {.failure = reply.body};
    }
    const Json json = parse_or_null(reply.body);
    const Json& choices = member(json, "choices");
    if (reply.status != 200) {
        return {.failure = fmt::format("HTTP {}", reply.status),
                .detail = server_message(reply.body)};
    }
    if (!choices.is_array() || choices.empty() || !choices[0].contains(chat ? "message" : "text")) {
        return {.failure = "The reply is not a completion",
                .detail = json.contains("error") ? server_message(reply.body) : ""};
    }

    const Json& choice = choices[0];
    const std::string finish = text_of(member(choice, "finish_reason"));
    if (finish == "abort" || finish == "error") {
        return {.failure = "The server gave the request up"};
    }
    const Json& usage = member(json, "usage");
    return {
        .text = chat ? final_text(member(choice["message"], "content")) : text_of(choice["text"]),
        .truncated = finish == "length",
        .prompt_tokens = count_of(member(usage, "prompt_tokens")),
        .completion_tokens = count_of(member(usage, "completion_tokens")),
    };
}

void Endpoint::send(const Query& query, std::function<void(Response)> on_response) {
    client_.send(query.chat ? "/chat/completions" : "/completions", request_body(query),
                 [this, chat = query.chat, on_response = std::move(on_response)](
                     const ApiReply& reply) { on_response(read_reply(reply, chat)); });
}

int Endpoint::count_chat_tokens(const std::string& message, Decoding decoding) {
    decoding.max_tokens = 1;
    const ApiReply reply = client_.fetch(
        "/chat/completions", request_body({.prompt = message, .decoding = std::move(decoding)}));
    const Response response = read_reply(reply, true);
    if (!response.failure.empty()) {
        fail("{} cannot answer a short chat: {}", client_.url().shown(), describe(reply));
    }
    return response.prompt_tokens;
}

}  // namespace halfbyte::eval
