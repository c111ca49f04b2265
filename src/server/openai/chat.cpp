#include <nlohmann/json.hpp>

#include "server/openai/format.h"
#include "server/openai/openai.h"
#include "server/openai/request.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

namespace halfbyte::openai {
namespace {

class ChatFormat : public Format {
public:
    ChatFormat(const Field& body, const ServedModel& model, bool logprobs)
        : Format({"chatcmpl", "chat.completion", "chat.completion.chunk"}, body, model),
          tokenizer_(model.tokenizer),
          logprobs_(logprobs) {}

    std::string events(const Delta& delta) override {
        std::string events;
        // Not sooner: benchmarks take the first chunk for the first token.
        if (delta.first) {
            events = chunk(make_choice(delta.index, "delta", message(""), nullptr, std::nullopt));
        }
        return events + chunk(make_choice(delta.index, "delta", {{"content", delta.text}},
                                          logprobs(delta), delta.finish));
    }

private:
    Json whole_choice(const Delta& choice) const override {
        return make_choice(choice.index, "message", message(choice.text), logprobs(choice),
                           choice.finish);
    }

    static Json message(const std::string& text) {
        return {{"role", "assistant"}, {"content", text}};
    }

    Json logprobs(const Delta& delta) const {
        if (!logprobs_) {
            return nullptr;
        }
        Json content = Json::array();
        for (const OutputToken& token : delta.tokens) {
            Json top = Json::array();
            for (const TokenLogprob& other : token.score.top) {
                top.push_back(entry(other.id, other.logprob));
            }
            content.push_back(entry(token.score.id, token.score.logprob));
            content.back()["top_logprobs"] = std::move(top);
        }
        return {{"content", std::move(content)}};
    }

    Json entry(TokenId id, float logprob) const {
        const std::string_view bytes = tokenizer_.bytes_of(id);
        return {{"token", to_valid_utf8(bytes)},
                {"logprob", logprob},
                {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
    }

    const Tokenizer& tokenizer_;
    bool logprobs_;
};

void refuse_unsupported_chat_fields(const Field& body) {
    const Field choice = body["tool_choice"];
    if (choice && choice.json() != "auto" && choice.json() != "none") {
        refuse_unsupported(choice, R"(other than "auto" or "none")");
    }
    const bool may_call =
        body["tools"] && !body["tools"].json().empty() && !(choice && choice.json() == "none");
    if (const Field parallel = body["parallel_tool_calls"];
        !parallel.boolean_or(true) && may_call) {
        refuse_unsupported(parallel, "set to false");
    }
    if (const Field modalities = body["modalities"];
        modalities && modalities.json() != Json::array({"text"})) {
        refuse_unsupported(modalities, "other than text");
    }
    if (const Field search = body["web_search_options"]) {
        refuse_unsupported(search);
    }
    if (const Field echo = body["echo"]; echo.boolean_or(false)) {
        refuse_unsupported(echo, "in a chat");
    }
}

}  // namespace

Call read_chat(const Field& body, const ServedModel& model, const Limits& limits) {
    refuse_unsupported_chat_fields(body);
    GenerationRequest request = read_shared_fields(body, model, limits);
    const bool stream = body["stream"].boolean_or(false);
    const Field max_tokens = max_tokens_field(body);
    if (max_tokens) {
        request.max_tokens = max_tokens.integer(1, kNoLimit);
    }
    const bool logprobs = body["logprobs"].boolean_or(false);
    if (const Field top = body["top_logprobs"]) {
        request.sampling.top_logprobs = top.integer(0, limits.top_logprobs);
        if (request.sampling.top_logprobs > 0 && !logprobs) {
            top.refuse("needs 'logprobs' to be true");
        }
    }

    // The template writes its own special tokens.
    const bool add_special_tokens = body["add_special_tokens"].boolean_or(false);
    request.prompts.push_back(
        model.tokenizer.encode(render_chat(body, model, limits), add_special_tokens));
    check_lengths(request, model, body["messages"], max_tokens);
    return {std::move(request), stream, std::make_unique<ChatFormat>(body, model, logprobs)};
}

}  // namespace halfbyte::openai
