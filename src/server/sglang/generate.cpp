#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/replicas.h"
#include "server/fields/answer_format.h"
#include "server/fields/media.h"
#include "server/fields/prompts.h"
#include "server/fields/sampling.h"
#include "server/openai/format.h"
#include "server/sglang/sglang.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte::sglang {
namespace {

constexpr int kDefaultMaxTokens = 128;

struct LogprobOptions {
    bool wanted = false;
    bool with_top = false;
    bool with_text = false;
    int prompt_from = -1;  // -1 for none of the prompt's
};

/// The rendered items of a stream's lists, which each event repeats.
struct Lists {
    std::string ids;
    std::string own;
    std::string tops;
};

/// What a stream has sent of one choice.
struct ChoiceSoFar {
    Delta totals;      // with neither text nor tokens
    std::string text;  // escaped
    Lists lists;
};

class GenerateFormat : public openai::BasicFormat {
public:
    GenerateFormat(const ServedModel& model, const GenerationRequest& request, bool as_list,
                   bool stream, const LogprobOptions& logprobs)
        : tokenizer_(model.tokenizer),
          speculates_(model.engines.capacity().speculation.method != DraftMethod::none),
          choices_(request.choices),
          as_list_(as_list),
          logprobs_(logprobs) {
        std::size_t rows = 0;
        for (const std::vector<TokenId>& tokens : request.prompts) {
            Input& input = inputs_.emplace_back(Input{.tokens = tokens.size()});
            if (const int from = logprobs.prompt_from; from >= 0 && from < std::ssize(tokens)) {
                input.listed = tokens.size() - from;
                input.first_listed = tokens[from];
            }
            rows += input.listed;
        }
        if (stream && logprobs.wanted) {
            row_bytes_ = (request.sampling.top_logprobs + 1) * kTripleBytes;
            promised_bytes_ = rows * row_bytes_;
        }
        streamed_.resize(stream ? inputs_.size() * choices_ : 0);
    }

    Traits traits() const override {
        return {logprobs_.wanted ? Tokens::scored : Tokens::ids, !streamed_.empty(), row_bytes_};
    }

    std::size_t held_bytes() const override {
        return inputs_.capacity() * sizeof(Input) + streamed_.size() * sizeof(ChoiceSoFar) +
               std::max(promised_bytes_, rendered_bytes_);
    }

    LazyText body(std::span<const Delta> choices, const Usage& /*usage*/) const override {
        const auto one = [this, choices](std::size_t index) {
            const Delta& choice = choices[index];
            return answer(choice, json_characters(choice.text), choice) + "}";
        };
        return as_list_ ? json_list(choices.size(), one) : one(0);
    }

    /// Each event holds all of its choice so far.
    LazyText events(const Delta& delta) override {
        ChoiceSoFar& so_far = streamed_[delta.index];
        so_far.totals.append({.index = delta.index,
                              .replica = delta.replica,
                              .generated = delta.generated,
                              .drafts = delta.drafts,
                              .first = delta.first,
                              .cached_tokens = delta.cached_tokens,
                              .finish = delta.finish,
                              .stop_string = delta.stop_string});
        remember(so_far.text, json_characters(delta.text).take_all());
        return "data: " + answer(so_far.totals, LazyText::borrowed(so_far.text), delta) +
               (as_list_ ? fmt::format(R"(,"index":{})", delta.index) : "") + "}\n\n";
    }

private:
    using Row = std::function<Json(std::size_t index)>;

    /// A rendered triple, with the spare room of the string that holds it.
    static constexpr std::size_t kTripleBytes = 64;

    struct Input {
        std::size_t tokens = 0;
        std::size_t listed = 0;  // the last so many have their log-probabilities shown
        TokenId first_listed = 0;
        Lists lists;  // shared by its choices
    };

    /// Less its closing brace. `news` has the tokens that have not been rendered yet.
    LazyText answer(const Delta& totals, LazyText text, const Delta& news) const {
        Input& input = inputs_[totals.index / choices_];
        Lists* output = streamed_.empty() ? nullptr : &streamed_[totals.index].lists;
        Json meta = {{"id", as_list_ ? fmt::format("{}-{}", id_, totals.index) : id_},
                     {"finish_reason", finish_reason(totals, news)},
                     {"prompt_tokens", input.tokens},
                     {"completion_tokens", totals.generated},
                     {"cached_tokens", totals.cached_tokens},
                     {"dp_rank", totals.replica}};
        if (speculates_) {
            meta["spec_accept_length"] = totals.drafts.accept_length();
            meta["spec_accept_rate"] = totals.drafts.accept_rate();
            meta["spec_verify_ct"] = totals.drafts.steps;
            meta["spec_accept_token_num"] = totals.drafts.total_accepted();
            meta["spec_draft_token_num"] = totals.drafts.total_drafted();
        }
        std::string open_meta = to_text(meta);
        open_meta.pop_back();

        const auto token = [&news](std::size_t index) { return &news.tokens[index].score; };
        LazyText answer = R"({"text":")" + std::move(text) + R"(","output_ids":)" +
                          list(output, &Lists::ids, news.tokens.size(),
                               [token](std::size_t index) { return Json(token(index)->id); }) +
                          R"(,"meta_info":)" + std::move(open_meta);
        if (logprobs_.wanted) {
            answer += input_logprobs(input, news);
            answer += logprobs("output", output, news.tokens.size(), token);
        }
        return std::move(answer) + "}";
    }

    static Json finish_reason(const Delta& totals, const Delta& news) {
        if (totals.finish == Finish::length) {
            return {{"type", "length"}, {"length", totals.generated}};
        }
        if (totals.finish == Finish::stop) {
            const bool by_token = totals.stop_string.empty();
            return {{"type", "stop"},
                    {"matched",
                     by_token ? Json(news.tokens.back().score.id) : Json(totals.stop_string)}};
        }
        return nullptr;
    }

    LazyText input_logprobs(Input& input, const Delta& news) const {
        // As in SGLang, the first token that is listed has no value.
        const auto token = [&input, &news](std::size_t index) {
            return index == 0 ? nullptr
                              : &(*news.prompt_scores)[input.tokens - input.listed + index - 1];
        };
        return logprobs("input", streamed_.empty() ? nullptr : &input.lists,
                        input.lists.own.empty() ? input.listed : 0, token, input.first_listed);
    }

    /// The members for one side. Where `token` gives null, the id is `unscored`.
    LazyText logprobs(const char* side, Lists* earlier, std::size_t count,
                      const std::function<const ScoredToken*(std::size_t)>& token,
                      TokenId unscored = 0) const {
        const auto own = [this, token, unscored](std::size_t index) {
            const ScoredToken* score = token(index);
            return score == nullptr ? triple(nullptr, unscored) : triple(score->logprob, score->id);
        };
        const auto top = [this, token](std::size_t index) {
            Json others;
            if (const ScoredToken* score = token(index)) {
                others = Json::array();
                for (const TokenLogprob& other : score->top) {
                    others.push_back(triple(other.logprob, other.id));
                }
            }
            return others;
        };
        LazyText members =
            fmt::format(R"(,"{}_token_logprobs":)", side) + list(earlier, &Lists::own, count, own);
        if (logprobs_.with_top) {
            members += fmt::format(R"(,"{}_top_logprobs":)", side) +
                       list(earlier, &Lists::tops, count, top);
        }
        return members;
    }

    /// The items that a stream has rendered `earlier`, and `count` more, which it then keeps too.
    LazyText list(Lists* earlier, std::string Lists::* which, std::size_t count, Row row) const {
        if (earlier == nullptr) {
            return json_list(
                count, [row = std::move(row)](std::size_t index) { return to_text(row(index)); });
        }
        std::string& items = earlier->*which;
        const auto add = [this, &items, row = std::move(row)](std::size_t index) {
            std::string item = (items.empty() ? "" : ",") + to_text(row(index));
            remember(items, item);
            return item;
        };
        return "[" + LazyText::borrowed(items) + LazyText::each(count, add) + "]";
    }

    void remember(std::string& rendered, const std::string& more) const {
        const std::size_t before = rendered.capacity();
        rendered += more;
        rendered_bytes_ += rendered.capacity() - before;
    }

    Json triple(const Json& logprob, TokenId id) const {
        return Json::array(
            {logprob, id, logprobs_.with_text ? Json(tokenizer_.decode({&id, 1}, false)) : Json()});
    }

    const Tokenizer& tokenizer_;
    bool speculates_;
    int choices_;
    bool as_list_;
    LogprobOptions logprobs_;
    std::string id_ = random_id("gen-");
    std::size_t row_bytes_ = 0;
    std::size_t promised_bytes_ = 0;

    // A stream's rendering is kept in these as it is taken.
    mutable std::vector<Input> inputs_;
    mutable std::vector<ChoiceSoFar> streamed_;  // empty unless it streams
    mutable std::size_t rendered_bytes_ = 0;
};

class ProbeFormat : public openai::BasicFormat {
public:
    LazyText body(std::span<const Delta> /*choices*/, const Usage& /*usage*/) const override {
        return R"({"status":"ok"})";
    }

    HttpResponse error(const ApiError& error) const override {
        return BasicFormat::error({503, error.what()});
    }

    LazyText events(const Delta& /*delta*/) override { return ""; }  // It is never streamed.
};

LogprobOptions read_logprobs(const Field& body, const Limits& limits, GenerationRequest& request) {
    if (!body["return_logprob"].boolean_or(false)) {
        return {};
    }
    request.sampling.top_logprobs = read_top_logprobs(body["top_logprobs_num"], limits);
    const LogprobOptions options = {
        .wanted = true,
        .with_top = request.sampling.top_logprobs > 0,
        .with_text = body["return_text_in_logprobs"].boolean_or(false),
        .prompt_from = body["logprob_start_len"].optional_integer(-1).value_or(-1)};
    request.score_prompt = options.prompt_from >= 0;
    return options;
}

}  // namespace

Call read_generate(const Field& body, const ServedModel& model, const Limits& limits) {
    refuse_unless_empty(body, {"custom_logit_processor", "input_embeds", "lora_path",
                               "require_reasoning", "return_hidden_states", "return_routed_experts",
                               "session_params", "token_ids_logprob"});
    refuse_attached_media(body);
    if (body["text"] && body["input_ids"]) {
        body["input_ids"].refuse("cannot be given along with 'text'");
    }

    const Field parameters = body["sampling_params"];
    for (const char* name : {"cache_salt", "extra_key"}) {
        if (parameters[name]) {
            parameters[name].refuse("belongs at the top of the request");
        }
    }
    const Field max_tokens = parameters["max_new_tokens"];
    GenerationRequest request = read_shared_fields(parameters, model, limits);
    request.max_tokens = max_tokens.optional_integer(0).value_or(kDefaultMaxTokens);
    const LogprobOptions logprobs = read_logprobs(body, limits, request);

    const Field input = body["input_ids"] ? body["input_ids"] : body["text"];
    refuse_messages(body, body["input_ids"] ? "input_ids" : "text");
    const std::vector<Field> prompts = split_batch(input, limits);
    request.prompts = read_prompts(prompts, model, true);
    check_lengths(request, model, input.name(), max_tokens.name());

    const bool as_list = &prompts.front().json() != &input.json() || request.choices > 1;
    const bool stream = body["stream"].boolean_or(false);
    auto format = std::make_unique<GenerateFormat>(model, request, as_list, stream, logprobs);
    request.rules = plain_text_rules(parameters, model);
    return {std::move(request), stream, std::move(format)};
}

Call probe(const ServedModel& model) {
    Call call{.request = make_request(model),
              .format = std::make_unique<ProbeFormat>(),
              .metered = false};
    call.request.prompts = {{0}};
    call.request.max_tokens = 1;
    return call;
}

}  // namespace halfbyte::sglang
