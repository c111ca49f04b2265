#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/replicas.h"
#include "server/openai/format.h"
#include "server/openai/openai.h"
#include "server/openai/request.h"
#include "server/sglang/sglang.h"
#include "text/tokenizer.h"

namespace halfbyte::sglang {
namespace {

constexpr int kDefaultMaxTokens = 128;

struct LogprobOptions {
    bool wanted = false;
    bool with_top = false;
    bool with_text = false;
    int prompt_from = -1;  // -1 for none of the prompt's
};

class GenerateFormat : public ReplyFormat {
public:
    GenerateFormat(const ServedModel& model, const GenerationRequest& request, bool as_list,
                   const LogprobOptions& logprobs)
        : tokenizer_(model.tokenizer),
          speculates_(model.engines.capacity().speculation.method != DraftMethod::none),
          prompts_(request.prompts),
          choices_(request.choices),
          as_list_(as_list),
          logprobs_(logprobs),
          so_far_(prompts_.size() * choices_) {}

    std::string body(std::span<const Delta> choices, const Usage& /*usage*/) const override {
        Json answers = Json::array();
        for (const Delta& choice : choices) {
            answers.push_back(answer(choice));
        }
        return to_text(as_list_ ? answers : answers.front());
    }

    HttpResponse error(const ApiError& error) const override {
        return openai::error_response(error);
    }

    /// Each event holds all of its choice so far.
    std::string events(const Delta& delta) override {
        Delta& choice = so_far_[delta.index];
        choice.append(delta);
        Json data = answer(choice);
        if (as_list_) {
            data["index"] = delta.index;
        }
        return openai::event(data);
    }

    std::string closing_events(const Usage& /*usage*/) override { return openai::kDoneEvent; }

    std::string error_events(const ApiError& error) override { return openai::error_events(error); }

private:
    Json answer(const Delta& choice) const {
        const std::vector<TokenId>& prompt = prompts_[choice.index / choices_];
        Json meta = {{"id", as_list_ ? fmt::format("{}-{}", id_, choice.index) : id_},
                     {"finish_reason", finish_reason(choice)},
                     {"prompt_tokens", prompt.size()},
                     {"completion_tokens", choice.generated},
                     {"cached_tokens", choice.cached_tokens},
                     {"dp_rank", choice.replica}};
        if (speculates_) {
            meta["spec_accept_length"] = choice.drafts.accept_length();
            meta["spec_accept_rate"] = choice.drafts.accept_rate();
            meta["spec_verify_ct"] = choice.drafts.steps;
            meta["spec_accept_token_num"] = choice.drafts.total_accepted();
            meta["spec_draft_token_num"] = choice.drafts.total_drafted();
        }
        if (logprobs_.wanted) {
            add_logprobs(choice, prompt, meta);
        }

        std::vector<TokenId> ids(choice.tokens.size());
        std::ranges::transform(choice.tokens, ids.begin(),
                               [](const OutputToken& token) { return token.score.id; });
        return {{"text", choice.text}, {"output_ids", ids}, {"meta_info", std::move(meta)}};
    }

    static Json finish_reason(const Delta& choice) {
        if (choice.finish == Finish::length) {
            return {{"type", "length"}, {"length", choice.generated}};
        }
        if (choice.finish == Finish::stop) {
            const bool by_token = choice.stop_string.empty();
            return {{"type", "stop"},
                    {"matched",
                     by_token ? Json(choice.tokens.back().score.id) : Json(choice.stop_string)}};
        }
        return nullptr;
    }

    void add_logprobs(const Delta& choice, std::span<const TokenId> prompt, Json& meta) const {
        Json own = Json::array();
        Json tops = Json::array();
        const auto add = [&](const ScoredToken& token) {
            own.push_back(triple(token.logprob, token.id));
            Json& top = tops.emplace_back(Json::array());
            for (const TokenLogprob& other : token.top) {
                top.push_back(triple(other.logprob, other.id));
            }
        };
        const auto move_to = [&](const std::string& side) {
            meta[side + "_token_logprobs"] = std::exchange(own, Json::array());
            if (logprobs_.with_top) {
                meta[side + "_top_logprobs"] = std::move(tops);
            }
            tops = Json::array();
        };

        // As in SGLang, the first token that is listed has no value.
        const int from = logprobs_.prompt_from;
        if (from >= 0 && from < std::ssize(prompt)) {
            own.push_back(triple(nullptr, prompt[from]));
            tops.push_back(nullptr);
            std::ranges::for_each(std::span(choice.prompt_scores).subspan(from), add);
        }
        move_to("input");
        std::ranges::for_each(choice.tokens, add, &OutputToken::score);
        move_to("output");
    }

    Json triple(const Json& logprob, TokenId id) const {
        return Json::array(
            {logprob, id, logprobs_.with_text ? Json(tokenizer_.decode({&id, 1}, false)) : Json()});
    }

    const Tokenizer& tokenizer_;
    bool speculates_;
    std::vector<std::vector<TokenId>> prompts_;
    int choices_;
    bool as_list_;
    LogprobOptions logprobs_;
    std::string id_ = openai::random_id("gen-");
    std::vector<Delta> so_far_;
};

LogprobOptions read_logprobs(const Field& body, const Limits& limits, GenerationRequest& request) {
    if (!body["return_logprob"].boolean_or(false)) {
        return {};
    }
    const Field top = body["top_logprobs_num"];
    const Field from = body["logprob_start_len"];
    request.sampling.top_logprobs = top ? top.integer(0, limits.top_logprobs) : 0;
    const LogprobOptions options = {.wanted = true,
                                    .with_top = request.sampling.top_logprobs > 0,
                                    .with_text = body["return_text_in_logprobs"].boolean_or(false),
                                    .prompt_from = from ? from.integer(-1, kNoLimit) : -1};
    request.score_prompt = options.prompt_from >= 0;
    return options;
}

}  // namespace

Call read_generate(const Field& body, const ServedModel& model, const Limits& limits) {
    openai::refuse_unless_empty(
        body, {"audio_data", "custom_logit_processor", "image_data", "input_embeds", "lora_path",
               "require_reasoning", "return_hidden_states", "return_routed_experts",
               "session_params", "token_ids_logprob", "video_data"});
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
    GenerationRequest request = openai::read_shared_fields(parameters, model, limits);
    request.max_tokens = max_tokens ? max_tokens.integer(0, kNoLimit) : kDefaultMaxTokens;
    const LogprobOptions logprobs = read_logprobs(body, limits, request);

    const Field input = body["input_ids"] ? body["input_ids"] : body["text"];
    const std::vector<Field> prompts = openai::split_batch(input, limits);
    request.prompts = openai::read_prompts(prompts, model, true);
    openai::check_lengths(request, model, input, max_tokens);

    const bool as_list = &prompts.front().json() != &input.json() || request.choices > 1;
    auto format = std::make_unique<GenerateFormat>(model, request, as_list, logprobs);
    return {std::move(request), body["stream"].boolean_or(false), std::move(format),
            openai::plain_text_rules(parameters, model)};
}

}  // namespace halfbyte::sglang
