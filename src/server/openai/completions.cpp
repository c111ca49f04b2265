#include <nlohmann/json.hpp>

#include "server/fields/answer_format.h"
#include "server/fields/prompts.h"
#include "server/fields/sampling.h"
#include "server/openai/format.h"
#include "server/openai/openai.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

namespace halfbyte::openai {
namespace {

constexpr int kDefaultMaxTokens = 16;

/// A prompt, as `echo` shows it.
struct Echo {
    std::string text;
    std::size_t characters = 0;

    // Only with log-probabilities
    std::vector<TokenId> tokens;
    std::vector<std::size_t> offsets;  // in characters
};

/// The log-probabilities of a choice: four lists, with an entry in each for every token.
class LogprobTable {
public:
    /// `echo` may be null. Its rows are in the first delta alone.
    LogprobTable(const Tokenizer& tokenizer, const Delta& delta, const Echo* echo)
        : tokenizer_(tokenizer),
          delta_(delta),
          echo_(echo),
          echoed_(echo != nullptr && delta.first ? echo->tokens.size() : 0) {
        ensure(echoed_ == 0 || delta.prompt_scores->size() + 1 == echoed_,
               "a score for each token but the first");
    }

    LazyText text() const {
        return R"({"tokens":)" + column(&LogprobTable::name) + R"(,"token_logprobs":)" +
               column(&LogprobTable::logprob) + R"(,"top_logprobs":)" + column(&LogprobTable::top) +
               R"(,"text_offset":)" + column(&LogprobTable::offset) + "}";
    }

private:
    LazyText column(Json (LogprobTable::*cell)(std::size_t) const) const {
        return json_list(echoed_ + delta_.tokens.size(),
                         [*this, cell](std::size_t row) { return to_text((this->*cell)(row)); });
    }

    /// Null for the prompt's first token.
    const ScoredToken* score(std::size_t row) const {
        if (row >= echoed_) {
            return &delta_.tokens[row - echoed_].score;
        }
        return row == 0 ? nullptr : &(*delta_.prompt_scores)[row - 1];
    }

    Json name(std::size_t row) const {
        return name_of(row < echoed_ ? echo_->tokens[row] : score(row)->id);
    }

    Json logprob(std::size_t row) const {
        const ScoredToken* token = score(row);
        return token == nullptr ? Json() : Json(token->logprob);
    }

    Json top(std::size_t row) const {
        const ScoredToken* token = score(row);
        if (token == nullptr) {
            return nullptr;
        }
        // Tokens that share a name keep the best value, so the map's largest is the true largest:
        // lm-evaluation-harness tells a greedy pick by comparing with it.
        Json top = Json::object();
        top.get_ref<Json::object_t&>().reserve(token->top.size() + 1);
        for (const TokenLogprob& other : token->top) {
            top.emplace(name_of(other.id), other.logprob);
        }
        top.emplace(name_of(token->id), token->logprob);
        return top;
    }

    Json offset(std::size_t row) const {
        if (row < echoed_) {
            return echo_->offsets[row];
        }
        return (echo_ != nullptr ? echo_->characters : 0) + delta_.tokens[row - echoed_].offset;
    }

    /// Part of a character is spelled as OpenAI spells it: `bytes:\xf0\x9f`.
    std::string name_of(TokenId id) const {
        const std::string_view bytes = tokenizer_.bytes_of(id);
        if (to_valid_utf8(bytes) == bytes) {
            return std::string(bytes);
        }
        constexpr std::string_view kDigits = "0123456789abcdef";
        std::string name = "bytes:";
        for (const unsigned char byte : bytes) {
            name += {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
        }
        return name;
    }

    const Tokenizer& tokenizer_;
    const Delta& delta_;
    const Echo* echo_;
    std::size_t echoed_;  // rows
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
          echoes_(std::move(echoes)) {
        for (const Echo& echo : echoes_) {
            echo_bytes_ += 2 * sizeof echo + echo.text.capacity() +
                           echo.tokens.size() * (sizeof(TokenId) + sizeof(std::size_t));
        }
    }

    Traits traits() const override { return {logprobs_ ? Tokens::scored : Tokens::hidden}; }
    std::size_t held_bytes() const override { return echo_bytes_; }

    LazyText events(const Delta& delta) override { return chunk(whole_choice(delta)); }

private:
    LazyText whole_choice(const Delta& delta) const override {
        const Echo* echo = echoes_.empty() ? nullptr : &echoes_[delta.index / choices_];
        LazyText text = "\"";
        if (echo != nullptr && delta.first) {
            text += json_characters(echo->text);
        }
        text += json_characters(delta.text) + "\"";
        return make_choice(delta, "text", std::move(text),
                           logprobs_ ? LogprobTable(tokenizer_, delta, echo).text() : "null");
    }

    const Tokenizer& tokenizer_;
    int choices_;
    bool logprobs_;
    std::vector<Echo> echoes_;
    std::size_t echo_bytes_ = 0;
};

std::vector<std::size_t> offsets_in(std::string_view text, std::span<const TokenId> tokens,
                                    const Tokenizer& tokenizer) {
    std::vector<std::size_t> offsets;
    offsets.reserve(tokens.size());
    Utf8Stream utf8;
    std::size_t offset = 0;
    for (const TokenId id : tokens) {
        offsets.push_back(offset);
        const std::string_view bytes = tokenizer.bytes_of(id);
        if (!tokenizer.is_special(id) || text.starts_with(bytes)) {
            const std::string_view shown = text.substr(0, utf8.push(bytes).size());
            offset += count_characters(shown);
            text.remove_prefix(shown.size());
        }
    }
    return offsets;
}

std::vector<Echo> make_echoes(std::span<const Field> prompts, const GenerationRequest& request,
                              const Tokenizer& tokenizer) {
    std::vector<Echo> echoes(prompts.size());
    for (std::size_t i = 0; i < prompts.size(); ++i) {
        Echo& echo = echoes[i];
        echo.text = prompts[i].is_string()
                        ? prompts[i].string()
                        : tokenizer.decode(request.prompts[i], request.skip_special_tokens);
        echo.characters = count_characters(echo.text);
        if (request.score_prompt) {
            echo.tokens = request.prompts[i];
            echo.offsets = offsets_in(echo.text, echo.tokens, tokenizer);
        }
    }
    return echoes;
}

}  // namespace

Call read_completion(const Field& body, const ServedModel& model, const Limits& limits) {
    GenerationRequest request = read_shared_fields(body, model, limits);
    const bool stream = body["stream"].boolean_or(false);
    const bool echo = body["echo"].boolean_or(false);
    const Field max_tokens = max_tokens_field(body);
    request.max_tokens = max_tokens.optional_integer(0).value_or(kDefaultMaxTokens);
    request.sampling.top_logprobs = read_top_logprobs(body["logprobs"], limits);
    request.score_prompt = echo && body["logprobs"];

    refuse_messages(body, "prompt");
    const std::vector<Field> prompts = split_batch(body["prompt"], limits);
    request.prompts = read_prompts(prompts, model, body["add_special_tokens"].boolean_or(true));
    check_lengths(request, model, "prompt", max_tokens.name());

    std::vector<Echo> echoes;
    if (echo) {
        check_text_size(request.prompts, model.tokenizer, body["prompt"], limits);
        echoes = make_echoes(prompts, request, model.tokenizer);
    }
    auto format =
        std::make_unique<CompletionFormat>(body, model, request.choices, std::move(echoes));
    request.rules = plain_text_rules(body, model);
    return {std::move(request), stream, std::move(format)};
}

}  // namespace halfbyte::openai
