#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/replicas.h"
#include "server/openai/format.h"
#include "server/openai/openai.h"
#include "server/openai/request.h"
#include "server/text_decoder.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

namespace halfbyte::openai {
namespace {

constexpr int kDefaultMaxTokens = 16;

/// A prompt, as `echo` shows it.
struct Echo {
    std::string text;
    std::size_t characters = 0;
    std::vector<TokenId> tokens;
};

/// The log-probabilities of a choice: four lists, with an entry in each for every token.
class LogprobTable {
public:
    explicit LogprobTable(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

    void add(const ScoredToken& token, std::size_t offset) {
        // Tokens that share a name keep the best value, so the map's largest is the true largest:
        // lm-evaluation-harness tells a greedy pick by comparing with it.
        Json top = Json::object();
        for (const TokenLogprob& other : token.top) {
            top.emplace(name_of(other.id), other.logprob);
        }
        top.emplace(name_of(token.id), token.logprob);
        add_row(token.id, token.logprob, std::move(top), offset);
    }

    void add_prompt(const Echo& echo, std::span<const ScoredToken> scores) {
        ensure(scores.size() + 1 == echo.tokens.size(), "a score for each token but the first");
        Utf8Stream utf8;
        std::string_view rest = echo.text;
        std::size_t offset = 0;
        for (std::size_t i = 0; i < echo.tokens.size(); ++i) {
            const TokenId id = echo.tokens[i];
            if (i == 0) {
                add_row(id, nullptr, nullptr, 0);
            } else {
                add(scores[i - 1], offset);
            }
            const std::string_view bytes = tokenizer_.bytes_of(id);
            if (!tokenizer_.is_special(id) || rest.starts_with(bytes)) {
                const std::string_view shown = rest.substr(0, utf8.push(bytes).size());
                offset += count_characters(shown);
                rest.remove_prefix(shown.size());
            }
        }
    }

    Json take() {
        return {{"tokens", std::move(names_)},
                {"token_logprobs", std::move(logprobs_)},
                {"top_logprobs", std::move(tops_)},
                {"text_offset", std::move(offsets_)}};
    }

private:
    /// Part of a character is spelled as OpenAI spells it: `bytes:\xf0\x9f`.
    std::string name_of(TokenId id) const {
        const std::string_view bytes = tokenizer_.bytes_of(id);
        if (to_valid_utf8(bytes) == bytes) {
            return std::string(bytes);
        }
        std::string name = "bytes:";
        for (const char byte : bytes) {
            name += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
        }
        return name;
    }

    void add_row(TokenId id, Json logprob, Json top, std::size_t offset) {
        names_.emplace_back(name_of(id));
        logprobs_.push_back(std::move(logprob));
        tops_.push_back(std::move(top));
        offsets_.emplace_back(offset);
    }

    const Tokenizer& tokenizer_;
    Json::array_t names_;
    Json::array_t logprobs_;
    Json::array_t tops_;
    Json::array_t offsets_;
};

class CompletionFormat : public Format {
public:
    /// `echoes` is empty, or has one for each prompt.
    CompletionFormat(const Field& body, const ServedModel& model, int choices,
                     std::vector<Echo> echoes)
        : Format({"cmpl-", "text_completion", "text_completion"}, body, model),
          tokenizer_(model.tokenizer),
          choices_(choices),
          logprobs_(body["logprobs"]),
          echoes_(std::move(echoes)) {}

    std::string events(const Delta& delta) override { return chunk(whole_choice(delta)); }

private:
    Json whole_choice(const Delta& delta) const override {
        const Echo* echo = echoes_.empty() ? nullptr : &echoes_[delta.index / choices_];
        const std::string text =
            echo != nullptr && delta.first ? echo->text + delta.text : delta.text;
        return make_choice(delta, "text", text, logprobs_ ? logprobs(delta, echo) : Json());
    }

    Json logprobs(const Delta& delta, const Echo* echo) const {
        LogprobTable table(tokenizer_);
        if (echo != nullptr && delta.first) {
            table.add_prompt(*echo, delta.prompt_scores);
        }
        for (const OutputToken& token : delta.tokens) {
            table.add(token.score, (echo != nullptr ? echo->characters : 0) + token.offset);
        }
        return table.take();
    }

    const Tokenizer& tokenizer_;
    int choices_;
    bool logprobs_;
    std::vector<Echo> echoes_;
};

std::vector<Echo> make_echoes(std::span<const Field> prompts, const GenerationRequest& request,
                              const Tokenizer& tokenizer) {
    std::vector<Echo> echoes(prompts.size());
    for (std::size_t i = 0; i < prompts.size(); ++i) {
        Echo& echo = echoes[i];
        echo.tokens = request.prompts[i];
        echo.text = prompts[i].is_string()
                        ? prompts[i].string()
                        : tokenizer.decode(echo.tokens, request.skip_special_tokens);
        echo.characters = count_characters(echo.text);
    }
    return echoes;
}

}  // namespace

Call read_completion(const Field& body, const ServedModel& model, const Limits& limits) {
    GenerationRequest request = read_shared_fields(body, model, limits);
    const bool stream = body["stream"].boolean_or(false);
    const bool echo = body["echo"].boolean_or(false);
    const Field max_tokens = max_tokens_field(body);
    request.max_tokens = max_tokens ? max_tokens.integer(0, kNoLimit) : kDefaultMaxTokens;
    if (const Field logprobs = body["logprobs"]) {
        request.sampling.top_logprobs = logprobs.integer(0, limits.top_logprobs);
        request.score_prompt = echo;
    }

    const std::vector<Field> prompts = split_batch(body["prompt"], limits);
    request.prompts = read_prompts(prompts, model, body["add_special_tokens"].boolean_or(true));
    check_lengths(request, model, body["prompt"], max_tokens);

    std::vector<Echo> echoes;
    if (echo) {
        check_text_size(request.prompts, model.tokenizer, body["prompt"], limits);
        echoes = make_echoes(prompts, request, model.tokenizer);
    }
    auto format =
        std::make_unique<CompletionFormat>(body, model, request.choices, std::move(echoes));
    return {std::move(request), stream, std::move(format), plain_text_rules(body, model)};
}

}  // namespace halfbyte::openai
