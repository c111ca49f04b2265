#include "runtime/request.h"

#include <algorithm>
#include <random>
#include <utility>

#include "engine/replicas.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte {
namespace {

/// Below this, dividing the logits could overflow, and the draw is as good as greedy anyway.
constexpr float kLeastTemperature = 1e-6F;

std::uint64_t random_seed() {
    std::random_device source;
    return std::uint64_t{source()} << 32 | source();
}

}  // namespace

GenerationRequest make_request(const ServedModel& model, SamplingParams params,
                               std::string_view prefix) {
    const auto refuse = [&](std::string_view name, std::string_view problem) {
        throw InvalidRequest(fmt::format("{}{}", prefix, name), problem);
    };
    // The bounds are floats, so that a client's own float of 0.01 is within them.
    const auto set = [&](const char* name, std::optional<double> value, float least, float most,
                         float& target) {
        if (value && !(*value >= least && *value <= most)) {
            refuse(name,
                   fmt::format("must be a number from {} to {}, but is {}", least, most, *value));
        }
        target = static_cast<float>(value.value_or(target));
    };

    Sampling sampling = model.defaults.sampling;
    set("temperature", params.temperature, 0, 100, sampling.temperature);
    set("top_p", params.top_p, 0, 1, sampling.top_p);
    set("min_p", params.min_p, 0, 1, sampling.min_p);
    set("repetition_penalty", params.repetition_penalty, 0.01F, 100, sampling.repetition_penalty);
    set("frequency_penalty", params.frequency_penalty, -2, 2, sampling.frequency_penalty);
    set("presence_penalty", params.presence_penalty, -2, 2, sampling.presence_penalty);
    sampling.seed = params.seed ? *params.seed : random_seed();

    if (sampling.temperature < kLeastTemperature) {
        sampling.temperature = 0;
    }
    if (sampling.top_p == 0) {
        refuse("top_p", "must be above 0");
    }
    if (params.top_k) {
        if (*params.top_k < -1) {
            refuse("top_k", fmt::format("must be -1 or more, but is {}", *params.top_k));
        }
        sampling.top_k = std::clamp(*params.top_k, 0, model.engines.capacity().vocab_size);
    }
    if (std::ranges::count(params.stop, "") > 0) {
        refuse("stop", "must not have an empty string");
    }

    return {.sampling = std::move(sampling),
            .stop_tokens = params.ignore_eos ? std::vector<TokenId>() : model.defaults.stop_tokens,
            .stop_strings = std::move(params.stop)};
}

std::vector<TokenId> tokenize_within_reason(
    const ServedModel& model, std::string_view field,
    FunctionRef<std::vector<TokenId>(std::size_t at_most)> tokenize) {
    constexpr std::size_t kQuicklyCounted = 1 << 20;

    const int context = model.engines.capacity().context_length;
    const std::size_t at_most = std::size_t{2} * context + kQuicklyCounted;
    try {
        return tokenize(at_most);
    } catch (const TooManyTokens&) {
        throw ContextOverflow(field,
                              {.context = context, .prompt = at_most + 1, .is_exact = false});
    }
}

void add_prompt(GenerationRequest& request, const ServedModel& model, std::string_view text,
                std::string_view prompt_field, std::string_view max_tokens_field) {
    request.prompts.push_back(tokenize_within_reason(model, prompt_field, [&](std::size_t at_most) {
        return model.tokenizer.encode(text, true, "", request.requester, at_most);
    }));
    check_lengths(request, model, prompt_field, max_tokens_field);
}

void check_lengths(const GenerationRequest& request, const ServedModel& model,
                   std::string_view prompt_field, std::string_view max_tokens_field) {
    const int context = model.engines.capacity().context_length;
    const int output = request.max_tokens.value_or(std::max(request.min_tokens, 1));
    if (output < request.min_tokens) {
        throw InvalidRequest(max_tokens_field,
                             fmt::format("is {}, but the answer must have at least {} tokens",
                                         output, request.min_tokens));
    }
    for (const std::vector<TokenId>& tokens : request.prompts) {
        if (tokens.empty()) {
            throw InvalidRequest(prompt_field, "must make at least one token");
        }
        if (std::ssize(tokens) + output > context) {
            throw ContextOverflow(std::ssize(tokens) >= context ? prompt_field : max_tokens_field,
                                  {.context = context, .prompt = tokens.size(), .output = output});
        }
    }
}

}  // namespace halfbyte
