#include "server/routes.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "engine/replicas.h"
#include "server/fields/prompts.h"
#include "server/openai/openai.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte {
namespace {

ChatPrompt render_body(const Field& body, const ServedModel& model, MediaReader& media,
                       const Limits& limits) {
    Conversation conversation = openai::read_conversation(body, media, limits);
    return render_chat(conversation, model);
}

Json first_token_text(const Tokenizer& tokenizer, std::span<const TokenId> ids) {
    return ids.empty() ? Json() : Json(tokenizer.decode(ids.first(1), false));
}

/// As a JSON string. Charges that, as it grows, and an answer that holds it `times` times.
std::string quoted_text(std::string text, std::size_t times, const Field& body) {
    std::size_t bytes = 0;
    for (const unsigned char byte : text) {
        bytes += byte < ' ' ? 6 : (byte == '"' || byte == '\\' ? 2 : 1);
    }
    body.spend(text.capacity() + (2 + times) * bytes);
    return to_text(std::move(text));
}

/// With no room to spare.
std::string exactly_joined(std::initializer_list<std::string_view> parts) {
    std::size_t bytes = 0;
    for (const std::string_view part : parts) {
        bytes += part.size();
    }
    std::string text;
    text.reserve(bytes);
    for (const std::string_view part : parts) {
        text += part;
    }
    return text;
}

/// Written directly, since a tree would take 16 bytes a token.
std::string token_answer(const std::vector<TokenId>& tokens, int context_length,
                         const std::string& warnings, const Field& body) {
    constexpr std::size_t kOtherBytes = 100;
    std::size_t bytes = kOtherBytes + warnings.size();
    for (const TokenId token : tokens) {
        bytes += fmt::format_int(token).size() + 1;
    }
    body.spend(tokens.capacity() * sizeof(TokenId) + bytes);

    Meter progress(body.requester(), "");
    std::string answer = R"({"tokens":[)";
    answer.reserve(bytes);
    for (const TokenId token : tokens) {
        progress.advance(1);
        answer += answer.back() == '[' ? "" : ",";
        answer += fmt::format_int(token).c_str();
    }
    answer += fmt::format(R"(],"count":{},"max_model_len":{}{}}})", tokens.size(), context_length,
                          warnings);
    return answer;
}

}  // namespace

std::string answer_tokenize(const Field& body, const ServedModel& model, const Limits& limits) {
    refuse_attached_media(body);
    const bool chat = body["messages"] && !body["prompt"];
    if (!chat) {
        refuse_messages(body, "prompt");
    }
    MediaReader media(model);
    const bool add_special = body["add_special_tokens"].boolean_or(!chat);
    const std::vector<TokenId> tokens =
        chat ? render_body(body, model, media, limits).tokens(add_special)
             : model.tokenizer.encode(body["prompt"].string(), add_special, "", body.requester(),
                                      kNoLimit);
    return token_answer(tokens, model.engines.capacity().context_length, media.warnings_member(),
                        body);
}

std::string answer_detokenize(const Field& body, const ServedModel& model, const Limits& limits) {
    const std::vector<TokenId> ids = body["tokens"].token_ids(kNoLimit);
    check_text_size({&ids, 1}, model.tokenizer, body["tokens"], limits);
    const std::string text = quoted_text(
        model.tokenizer.decode(ids, body["skip_special_tokens"].boolean_or(false)), 2, body);
    // vLLM's clients read the first, and SGLang's the second.
    return exactly_joined({R"({"prompt":)", text, R"(,"text":)", text, "}"});
}

std::string answer_apply_template(const Field& body, const ServedModel& model,
                                  const Limits& limits) {
    MediaReader media(model);
    std::string text = render_body(body, model, media, limits).text();
    return exactly_joined(
        {R"({"prompt":)", quoted_text(std::move(text), 1, body), media.warnings_member(), "}"});
}

std::string answer_tokenizer_info(const ServedModel& model) {
    const Tokenizer& tokenizer = model.tokenizer;
    const std::optional<TokenId> eos = tokenizer.eos_token();
    const std::vector<TokenId> ends = eos ? std::vector{*eos} : model.defaults.stop_tokens;
    return to_text({{"eos_token", first_token_text(tokenizer, ends)},
                    {"bos_token", first_token_text(tokenizer, tokenizer.encode("", true))}});
}

}  // namespace halfbyte
