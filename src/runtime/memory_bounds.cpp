#include "runtime/memory_bounds.h"

#include <nlohmann/json.hpp>

#include "runtime/text_decoder.h"

namespace halfbyte {
namespace {

constexpr std::size_t kBlockOverhead = 24;

/// The objects of the call itself, and the text of a few events on their way.
constexpr std::size_t kCallBytes = 8 << 10;

/// The engine's record of a choice, and a few updates in the queue.
constexpr std::size_t kChoiceBytes = 1280;

std::size_t text_bytes(const std::string& text) {
    return sizeof(std::string) + text.size() + kBlockOverhead;
}

std::size_t tree_bytes(const Json& json) {
    std::size_t bytes = 2 * sizeof(Json) + (json.is_number() ? 0 : 2 * kBlockOverhead);
    if (json.is_string()) {
        bytes += text_bytes(json.get_ref<const std::string&>());
    } else if (json.is_structured()) {
        for (auto member = json.begin(); member != json.end(); ++member) {
            bytes += tree_bytes(*member) + (json.is_object() ? 2 * text_bytes(member.key()) : 0);
        }
    }
    return bytes;
}

}  // namespace

std::size_t scored_token_bytes(int top) {
    return 2 * sizeof(OutputToken) + (top == 0 ? 0 : top * sizeof(TokenLogprob) + kBlockOverhead);
}

std::size_t engine_token_bytes(const Capacity& capacity) {
    return (capacity.speculation.method == DraftMethod::ngram ? 4 : 2) * sizeof(TokenId);
}

std::size_t starting_bytes(const GenerationRequest& request, const Capacity& capacity) {
    const std::size_t choices = request.choices;
    const std::size_t settings = request.stop_tokens.size() * sizeof(TokenId) +
                                 request.sampling.logit_bias.size() * sizeof(LogitBias);
    const std::size_t for_each_token =
        sizeof(TokenId) + choices * engine_token_bytes(capacity) / 2 +
        (request.score_prompt ? scored_token_bytes(request.sampling.top_logprobs) : 0);

    std::size_t bytes = kCallBytes + settings;
    for (const std::vector<TokenId>& prompt : request.prompts) {
        bytes += settings + prompt.size() * for_each_token +
                 choices * (kChoiceBytes + sizeof(TextDecoder));
    }
    for (const auto* texts : {&request.stop_strings, &request.cache_scopes}) {
        for (const std::string& text : *texts) {
            bytes += text_bytes(text);
        }
    }
    if (request.min_tokens > 0) {
        bytes += capacity.vocab_size / 8;  // the mask without the stop tokens
    }
    return bytes + (request.parser.schemas ? tree_bytes(*request.parser.schemas) : 0);
}

}  // namespace halfbyte
