#include <string_view>

#include "base/error.h"
#include "engine/executor.h"

namespace halfbyte {
namespace {

void check_token(TokenId id, std::string_view field, const Capacity& capacity) {
    if (id < 0 || id >= capacity.vocab_size) {
        fail("{} holds the token id {}, but the model's ids run from 0 to {}", field, id,
             capacity.vocab_size - 1);
    }
}

void check_sampling(const Sampling& sampling, const Capacity& capacity) {
    if (sampling.top_logprobs < 0 || sampling.top_logprobs > kMaxTopLogprobs) {
        fail("top_logprobs is {}, but must be from 0 to {}", sampling.top_logprobs,
             kMaxTopLogprobs);
    }
    if (std::ssize(sampling.logit_bias) > kMaxLogitBiases) {
        fail("logit_bias has {} entries, but the limit is {}", sampling.logit_bias.size(),
             kMaxLogitBiases);
    }
    for (const LogitBias& bias : sampling.logit_bias) {
        check_token(bias.id, "logit_bias", capacity);
    }
}

}  // namespace

void check_request(const Request& request, const Capacity& capacity) {
    if (request.prompt.empty()) {
        fail("the prompt is empty: it needs at least one token");
    }
    if (request.choices < 1) {
        fail("n is {}, but must be at least 1", request.choices);
    }
    if (request.max_new_tokens < 0) {
        fail("max_tokens is {}, but must not be negative", request.max_new_tokens);
    }
    if (std::ssize(request.prompt) + request.max_new_tokens > capacity.context_length) {
        fail("the prompt's {} tokens and {} of output exceed the context length of {} tokens",
             request.prompt.size(), request.max_new_tokens, capacity.context_length);
    }
    for (const TokenId id : request.prompt) {
        check_token(id, "the prompt", capacity);
    }
    check_sampling(request.sampling, capacity);
}

}  // namespace halfbyte
