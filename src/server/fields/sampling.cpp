#include "server/fields/sampling.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>

#include "engine/replicas.h"
#include "server/fields/answer_format.h"
#include "server/fields/media.h"

namespace halfbyte {
namespace {

/// Fields of OpenAI, SGLang and vLLM that would change the answer, unless they ask for nothing.
constexpr std::initializer_list<const char*> kUnsupported = {"allowed_token_ids",
                                                             "bad_words",
                                                             "custom_logit_processor",
                                                             "ebnf",
                                                             "function_call",
                                                             "functions",
                                                             "grammar",
                                                             "guided_choice",
                                                             "guided_grammar",
                                                             "guided_json",
                                                             "guided_regex",
                                                             "include_stop_str_in_output",
                                                             "logits_processors",
                                                             "lora_path",
                                                             "no_stop_trim",
                                                             "prompt_embeds",
                                                             "prompt_logprobs",
                                                             "return_hidden_states",
                                                             "stop_regex",
                                                             "structural_tag",
                                                             "structured_outputs",
                                                             "suffix",
                                                             "truncate_prompt_tokens",
                                                             "use_beam_search"};

void refuse_unsupported_fields(const Field& body, int choices) {
    refuse_unless_empty(body, kUnsupported);
    refuse_attached_media(body);
    if (const Field best_of = body["best_of"]; best_of && best_of.integer(1) > choices) {
        refuse_unsupported(best_of, "above 'n'");
    }
}

std::uint64_t read_seed(const Field& field) {
    const Json& seed = field.json();
    // As a double, a 64-bit seed would lose its low bits.
    return seed.is_number_integer() ? seed.get<std::uint64_t>() : field.integer(-kNoLimit);
}

std::vector<LogitBias> read_logit_bias(const Field& field, int vocab_size, int at_most) {
    field.object();
    field.limit_entries({at_most, "--max-logit-biases"});
    std::vector<LogitBias> biases;
    for (const auto& [key, bias] : field.object().get_ref<const Json::object_t&>()) {
        TokenId id = -1;
        std::from_chars(key.data(), key.data() + key.size(), id);
        if (id < 0 || id >= vocab_size || key != std::to_string(id)) {
            field.refuse(fmt::format("must have token ids from 0 to {} as keys, but has \"{:.32}\"",
                                     vocab_size - 1, key));
        }
        if (!bias.is_number() || std::abs(bias.get<double>()) > 100) {
            field.refuse(fmt::format("must give token {} a number from -100 to 100", id));
        }
        biases.push_back({id, bias.get<float>()});
    }
    return biases;
}

SamplingParams read_sampling_params(const Field& body, const Limits& limits) {
    SamplingParams params = {.temperature = body["temperature"].optional_number(),
                             .top_p = body["top_p"].optional_number(),
                             .min_p = body["min_p"].optional_number(),
                             .top_k = body["top_k"].optional_integer(-1),
                             .repetition_penalty = body["repetition_penalty"].optional_number(),
                             .frequency_penalty = body["frequency_penalty"].optional_number(),
                             .presence_penalty = body["presence_penalty"].optional_number(),
                             .stop = read_stop_strings(body["stop"], limits),
                             .ignore_eos = body["ignore_eos"].boolean_or(false)};
    if (const Field seed = body["seed"] ? body["seed"] : body["sampling_seed"]) {
        params.seed = read_seed(seed);
    }
    return params;
}

void read_stop_tokens(const Field& body, int vocab_size, const Limits& limits,
                      std::vector<TokenId>& tokens) {
    if (const Field field = body["stop_token_ids"]) {
        const std::vector<TokenId> extra = field.token_ids(vocab_size);
        field.limit_entries({limits.stop_tokens, "--max-stop-token-ids"});
        tokens.insert(tokens.end(), extra.begin(), extra.end());
        std::ranges::sort(tokens);
        tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
    }
}

int read_min_tokens(const Field& body) {
    const Field field = body["min_tokens"] ? body["min_tokens"] : body["min_new_tokens"];
    const int tokens = field.optional_integer(0).value_or(0);
    if (tokens > 0 && read_answer_rules(body).form != AnswerRules::Form::free) {
        field.refuse("cannot be given along with a schema or regex, which decides the length");
    }
    return tokens;
}

}  // namespace

GenerationRequest read_shared_fields(const Field& body, const ServedModel& model,
                                     const Limits& limits) {
    const int vocab_size = model.engines.capacity().vocab_size;
    GenerationRequest request =
        make_request(model, read_sampling_params(body, limits), body.member_prefix());
    request.choices = body["n"].optional_integer(1, {limits.choices, "--max-choices"}).value_or(1);
    refuse_unsupported_fields(body, request.choices);
    if (const Field bias = body["logit_bias"]) {
        request.sampling.logit_bias = read_logit_bias(bias, vocab_size, limits.logit_biases);
    }
    read_stop_tokens(body, vocab_size, limits, request.stop_tokens);
    request.min_tokens = read_min_tokens(body);
    request.skip_special_tokens = body["skip_special_tokens"].boolean_or(true);
    return request;
}

GenerationRequest read_single_choice_fields(const Field& body, const ServedModel& model,
                                            const Limits& limits) {
    refuse_unless_empty(body, {"logprobs", "top_logprobs"});
    GenerationRequest request = read_shared_fields(body, model, limits);
    if (request.choices > 1) {
        refuse_unsupported(body["n"], "above 1");
    }
    return request;
}

std::vector<std::string> read_stop_strings(const Field& field, const Limits& limits) {
    std::vector<std::string> stops;
    for (const Field& item : field.string_or_items({limits.stop_strings, "--max-stop-strings"})) {
        const std::string& stop = item.string();
        if (stop.empty() || std::ssize(stop) > limits.stop_string_bytes) {
            field.refuse(fmt::format(
                "must have from 1 to {} bytes in each string, not {} (--max-stop-string-bytes)",
                limits.stop_string_bytes, stop.size()));
        }
        stops.push_back(stop);
    }
    return stops;
}

int read_top_logprobs(const Field& field, const Limits& limits) {
    return field.optional_integer(0, {limits.top_logprobs, "--max-top-logprobs"}).value_or(0);
}

Field max_tokens_field(const Field& body) {
    const Field newer = body["max_completion_tokens"];
    return newer ? newer : body["max_tokens"];
}

}  // namespace halfbyte
