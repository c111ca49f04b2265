#include <nlohmann/json.hpp>

#include "server/fields/sampling.h"
#include "server/openai/format.h"
#include "server/openai/openai.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

namespace halfbyte::openai {
namespace {

class ChatFormat : public Format {
public:
    ChatFormat(const Field& body, const ServedModel& model, int choices, bool logprobs,
               const MediaReader& media)
        : Format({"chatcmpl-", "chat.completion", "chat.completion.chunk"}, body, model,
                 media.warnings_member()),
          tokenizer_(model.tokenizer),
          logprobs_(logprobs),
          calls_begun_(choices) {}

    Traits traits() const override { return {logprobs_ ? Tokens::scored : Tokens::hidden}; }

    LazyText events(const Delta& delta) override {
        LazyText events;
        // Not sooner: benchmarks take the first chunk for the first token.
        if (delta.first) {
            const char* opening = R"({"role":"assistant","content":""})";
            events = chunk(make_choice({.index = delta.index}, "delta", opening, "null"), true);
        }
        Json change = Json::object();
        if (!delta.text.empty() || delta.parts.empty()) {
            change["content"] = delta.text;
        }
        add_parts(delta.parts, &calls_begun_[delta.index], change);
        return std::move(events) +
               chunk(make_choice(delta, "delta", to_text(change), logprobs(delta)));
    }

private:
    LazyText whole_choice(const Delta& choice) const override {
        Json message = {{"role", "assistant"}, {"content", choice.text}};
        add_parts(choice.parts, nullptr, message);
        if (choice.text.empty() && message.contains("tool_calls")) {
            message["content"] = nullptr;
        }
        return make_choice(choice, "message", to_text(message), logprobs(choice));
    }

    /// A stream numbers its calls in `calls_begun`, and gives each id and name once.
    static void add_parts(const OutputParts& parts, int* calls_begun, Json& message) {
        for (const OutputPart& part : parts) {
            if (part.kind == OutputPart::Kind::reasoning) {
                message["reasoning_content"] = part.text;
            } else if (part.kind == OutputPart::Kind::call) {
                Json call = Json::object();
                if (calls_begun != nullptr) {
                    call["index"] = part.name.empty() ? *calls_begun - 1 : (*calls_begun)++;
                }
                if (!part.name.empty()) {
                    call["id"] = random_id("call_");
                    call["type"] = "function";
                    call["function"]["name"] = part.name;
                }
                call["function"]["arguments"] = part.text;
                message["tool_calls"].push_back(std::move(call));
            }
        }
    }

    LazyText logprobs(const Delta& delta) const {
        if (!logprobs_) {
            return "null";
        }
        const auto row = [this, &delta](std::size_t index) {
            const ScoredToken& token = delta.tokens[index].score;
            Json own = entry(token.id, token.logprob);
            Json& top = own["top_logprobs"] = Json::array();
            for (const TokenLogprob& other : token.top) {
                top.push_back(entry(other.id, other.logprob));
            }
            return to_text(own);
        };
        return R"({"content":)" + json_list(delta.tokens.size(), row) + "}";
    }

    Json entry(TokenId id, float logprob) const {
        const std::string_view bytes = tokenizer_.bytes_of(id);
        return {{"token", to_valid_utf8(bytes)},
                {"logprob", logprob},
                {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
    }

    const Tokenizer& tokenizer_;
    bool logprobs_;
    std::vector<int> calls_begun_;  // in each choice's stream
};

void refuse_unsupported_chat_fields(const Field& body) {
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
    const Field max_tokens = max_tokens_field(body);
    request.max_tokens = max_tokens.optional_integer(1);
    const bool logprobs = body["logprobs"].boolean_or(false);
    request.sampling.top_logprobs = read_top_logprobs(body["top_logprobs"], limits);
    if (request.sampling.top_logprobs > 0 && !logprobs) {
        body["top_logprobs"].refuse("needs 'logprobs' to be true");
    }

    MediaReader media(model);
    Conversation conversation = read_conversation(body, media, limits);
    auto format = std::make_unique<ChatFormat>(body, model, request.choices, logprobs, media);
    Call call = make_call(std::move(conversation), std::move(request), model, body, max_tokens);
    call.format = std::move(format);
    return call;
}

}  // namespace halfbyte::openai
