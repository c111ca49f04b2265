#include "server/openai/request.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>

#include "base/json_weight.h"
#include "engine/replicas.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte::openai {
namespace {

/// Fields of OpenAI, SGLang and vLLM that would change the answer, unless they ask for nothing.
constexpr std::initializer_list<const char*> kUnsupported = {"allowed_token_ids",
                                                             "audio",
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

/// Below this, dividing the logits could overflow, and the draw is as good as greedy anyway.
constexpr float kLeastTemperature = 1e-6F;

bool asks_for_nothing(const Json& value) {
    return value.empty() || value == false || value == 0 ||
           (value.is_string() && value.get_ref<const std::string&>().empty());
}

void refuse_unsupported_fields(const Field& body, int choices) {
    refuse_unless_empty(body, kUnsupported);
    if (const Field best_of = body["best_of"]; best_of && best_of.integer(1, kNoLimit) > choices) {
        refuse_unsupported(best_of, "above 'n'");
    }
}

void demand(const Field& field, AnswerRules demanded, AnswerRules& rules) {
    if (rules.form != AnswerRules::Form::free) {
        field.refuse("cannot be given along with another schema or regex");
    }
    rules = std::move(demanded);
}

std::string schema_text(const Field& schema) {
    schema.spend(weigh_json(schema.json()).copy_bytes());
    return schema.is_string() ? schema.string() : to_text(schema.object());
}

[[noreturn]] void refuse_length(const Field& culprit, int context_length, std::size_t prompt_tokens,
                                std::string_view rest) {
    culprit.refuse(fmt::format("is too long: the model's maximum context length is {} tokens, but "
                               "the prompt has {} {} (--context-length)",
                               context_length, prompt_tokens, rest),
                   "context_length_exceeded");
}

void read_number(const Field& field, float min, float max, float& value) {
    if (field) {
        value = field.number(min, max);
    }
}

std::uint64_t read_seed(const Field& field) {
    const Json& seed = field.json();
    // As a double, a 64-bit seed would lose its low bits.
    return seed.is_number_integer() ? seed.get<std::uint64_t>()
                                    : field.integer(-kNoLimit, kNoLimit);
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

void read_sampling(const Field& body, int vocab_size, const Limits& limits, Sampling& sampling) {
    read_number(body["temperature"], 0, 100, sampling.temperature);
    read_number(body["top_p"], 0, 1, sampling.top_p);
    read_number(body["min_p"], 0, 1, sampling.min_p);
    read_number(body["repetition_penalty"], 0.01F, 100, sampling.repetition_penalty);
    read_number(body["frequency_penalty"], -2, 2, sampling.frequency_penalty);
    read_number(body["presence_penalty"], -2, 2, sampling.presence_penalty);
    if (sampling.temperature < kLeastTemperature) {
        sampling.temperature = 0;
    }
    if (sampling.top_p == 0) {
        body["top_p"].refuse("must be above 0");
    }
    if (const Field top_k = body["top_k"]) {
        sampling.top_k = std::clamp(top_k.integer(-1, kNoLimit), 0, vocab_size);
    }
    if (const Field seed = body["seed"] ? body["seed"] : body["sampling_seed"]) {
        sampling.seed = read_seed(seed);
    }
    if (const Field bias = body["logit_bias"]) {
        sampling.logit_bias = read_logit_bias(bias, vocab_size, limits.logit_biases);
    }
}

void read_stop_tokens(const Field& body, int vocab_size, const Limits& limits,
                      std::vector<TokenId>& tokens) {
    if (body["ignore_eos"].boolean_or(false)) {
        tokens.clear();
    }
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
    const int tokens = field ? field.integer(0, kNoLimit) : 0;
    if (tokens > 0 && read_answer_rules(body).form != AnswerRules::Form::free) {
        field.refuse("cannot be given along with a schema or regex, which decides the length");
    }
    return tokens;
}

}  // namespace

GenerationRequest read_shared_fields(const Field& body, const ServedModel& model,
                                     const Limits& limits) {
    const int vocab_size = model.engines.capacity().vocab_size;
    GenerationRequest request = default_request(model);
    if (const Field n = body["n"]) {
        request.choices = n.integer(1, Cap{limits.choices, "--max-choices"});
    }
    refuse_unsupported_fields(body, request.choices);
    read_sampling(body, vocab_size, limits, request.sampling);
    read_stop_tokens(body, vocab_size, limits, request.stop_tokens);
    if (const Field stop = body["stop"]) {
        request.stop_strings = read_stop_strings(stop, limits);
    }
    request.min_tokens = read_min_tokens(body);
    request.skip_special_tokens = body["skip_special_tokens"].boolean_or(true);
    return request;
}

AnswerRules read_answer_rules(const Field& body) {
    using Form = AnswerRules::Form;

    AnswerRules rules;
    const Field format = body["response_format"];
    read_answer_format(format, format["json_schema"]["schema"], rules);
    if (const Field schema = body["json_schema"]; schema && schema.json() != Json("")) {
        demand(schema, {Form::json_schema, schema_text(schema)}, rules);
    }
    if (const Field regex = body["regex"]; regex && !regex.string().empty()) {
        demand(regex, {Form::regex, schema_text(regex)}, rules);
    }
    return rules;
}

void read_answer_format(const Field& format, const Field& schema, AnswerRules& rules) {
    if (!format || format["type"].string() == "text") {
        return;
    }
    if (format["type"].string() == "json_object") {
        demand(format, {AnswerRules::Form::json_object}, rules);
    } else if (format["type"].string() == "json_schema") {
        schema.object();
        demand(format, {AnswerRules::Form::json_schema, schema_text(schema)}, rules);
    } else {
        refuse_unsupported(format["type"], R"(other than "text", "json_object" or "json_schema")");
    }
}

std::optional<OutputRules> plain_text_rules(const Field& body, const ServedModel& model) {
    AnswerRules answer = read_answer_rules(body);
    if (answer.form == AnswerRules::Form::free) {
        return std::nullopt;
    }
    return OutputRules{.answer = std::move(answer), .end_tokens = model.defaults.stop_tokens};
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

GenerationRequest read_single_choice_fields(const Field& body, const ServedModel& model,
                                            const Limits& limits) {
    refuse_unless_empty(body, {"logprobs", "top_logprobs"});
    GenerationRequest request = read_shared_fields(body, model, limits);
    if (request.choices > 1) {
        refuse_unsupported(body["n"], "above 1");
    }
    return request;
}

std::vector<Field> split_batch(const Field& prompt, const Limits& limits) {
    const Json& value = prompt.json();
    if (!value.is_string() && !value.is_array()) {
        prompt.refuse("must be a string, an array of token ids, or an array of either");
    }
    if (value.is_string() || value.empty() || value.front().is_number()) {
        return {prompt};
    }
    const auto items = prompt.items({limits.prompts, "--max-prompts"});
    return {items.begin(), items.end()};
}

std::vector<std::vector<TokenId>> read_prompts(std::span<const Field> prompts,
                                               const ServedModel& model, bool add_special_tokens) {
    const Capacity& capacity = model.engines.capacity();
    std::vector<std::vector<TokenId>> lists;
    for (const Field& prompt : prompts) {
        try {
            lists.push_back(prompt.is_string() ? model.tokenizer.encode(
                                                     prompt.string(), add_special_tokens, "",
                                                     prompt.requester(), most_tokens_counted(model))
                                               : prompt.token_ids(capacity.vocab_size));
        } catch (const TooManyTokens&) {
            refuse_uncounted(prompt, model);
        }
        if (std::ssize(lists.back()) > capacity.context_length) {
            break;  // `check_lengths` refuses it
        }
        // A format may keep a copy.
        prompt.spend(2 * lists.back().capacity() * sizeof(TokenId));
    }
    return lists;
}

std::size_t most_tokens_counted(const ServedModel& model) {
    constexpr std::size_t kQuicklyCounted = 1 << 20;
    return std::size_t{2} * model.engines.capacity().context_length + kQuicklyCounted;
}

void refuse_uncounted(const Field& prompt, const ServedModel& model) {
    refuse_length(prompt, model.engines.capacity().context_length, most_tokens_counted(model) + 1,
                  "or more");
}

void check_text_size(std::span<const std::vector<TokenId>> lists, const Tokenizer& tokenizer,
                     const Field& source, const Limits& limits) {
    std::size_t bytes = 0;
    for (const std::vector<TokenId>& ids : lists) {
        for (const TokenId id : ids) {
            bytes += tokenizer.bytes_of(id).size();
        }
    }
    if (bytes > limits.body_bytes) {
        source.refuse(
            fmt::format("would make {} bytes of text, over a body's limit of {} (--max-body-bytes)",
                        bytes, limits.body_bytes));
    }
    source.spend(4 * bytes);  // The bytes, and their text, in which a broken one becomes three.
}

Field max_tokens_field(const Field& body) {
    const Field newer = body["max_completion_tokens"];
    return newer ? newer : body["max_tokens"];
}

void check_lengths(const GenerationRequest& request, const ServedModel& model, const Field& prompt,
                   const Field& max_tokens) {
    const int context_length = model.engines.capacity().context_length;
    const int output = request.max_tokens.value_or(std::max(request.min_tokens, 1));
    if (output < request.min_tokens) {
        max_tokens.refuse(fmt::format("is {}, but the answer must have at least {} tokens", output,
                                      request.min_tokens));
    }
    for (const std::vector<TokenId>& tokens : request.prompts) {
        if (tokens.empty()) {
            prompt.refuse("must make at least one token");
        }
        if (std::ssize(tokens) + output > context_length) {
            const Field& culprit = std::ssize(tokens) >= context_length ? prompt : max_tokens;
            refuse_length(culprit, context_length, tokens.size(),
                          fmt::format("and the output needs {}", output));
        }
    }
}

void refuse_unless_empty(const Field& body, std::initializer_list<const char*> names) {
    for (const char* name : names) {
        if (const Field field = body[name]; field && !asks_for_nothing(field.json())) {
            refuse_unsupported(field);
        }
    }
}

void refuse_unsupported(const Field& field, std::string_view what) {
    field.refuse(fmt::format("{}{}is not supported", what, what.empty() ? "" : " "),
                 "unsupported_value");
}

void refuse_type(const Field& object) {
    refuse_unsupported(object, fmt::format("of type \"{:.32}\"", object["type"].string()));
}

}  // namespace halfbyte::openai
