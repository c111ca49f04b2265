#include "toolkit/eval/endpoint.h"

#include "base/error.h"
#include "base/json_fields.h"
#include "base/json_text.h"
#include "base/strings.h"
#include "toolkit/client/replies.h"

namespace halfbyte::eval {
namespace {

/// Harmony's channels, from a server that does not parse them. It may have dropped their special
/// tokens, which leaves "analysis...assistantfinal...".
std::optional<std::string> final_channel(std::string_view text) {
    for (const auto& [opening, header] : {std::pair("<|channel|>", "<|channel|>final<|message|>"),
                                          std::pair("analysis", "assistantfinal")}) {
        const std::size_t at = text.rfind(header);
        if (text.starts_with(opening) && at != std::string_view::npos) {
            text.remove_prefix(at + std::string_view(header).size());
            return std::string(text.substr(0, text.find("<|return|>")));
        }
    }
    return text.starts_with("<|channel|>") ? std::optional<std::string>("") : std::nullopt;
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
    if (std::optional<std::string> answer = final_channel(trimmed(text))) {
        return std::move(*answer);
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

Endpoint::Endpoint(ApiOptions options, const std::string& model)
    : client_(std::move(options)), model_(find_model(client_, model)) {}

Settings Endpoint::identity() const {
    Settings identity = {{kBaseUrl, client_.url().shown()}};
    if (model_.started) {
        identity[kServerStarted] = std::to_string(*model_.started);
    }
    return identity;
}

void Endpoint::check_alive() {
    find_model(client_, model_.name);
}

std::string Endpoint::request_body(const Query& query) const {
    const Decoding& decoding = query.decoding;
    Json body = {{"model", model_.name}, {"temperature", decoding.temperature}};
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
    return to_text(body);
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
        return {
            .failure = "The reply is not a completion",
            .detail = json.contains("error") ? server_message(client_.hide_key(reply.body)) : ""};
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
        fail("{} cannot answer a short chat: {}", client_.url().shown(),
             client_.hide_key(describe(reply)));
    }
    return response.prompt_tokens;
}

}  // namespace halfbyte::eval
