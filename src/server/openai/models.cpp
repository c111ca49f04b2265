#include <fmt/chrono.h>
#include <nlohmann/json.hpp>

#include "engine/replicas.h"
#include "server/openai/openai.h"

namespace halfbyte::openai {
namespace {

/// Dollars for one token, as a decimal in a string.
std::string token_price(double per_million) {
    std::string price = fmt::format("{:.15f}", per_million / 1e6);
    price.erase(price.find_last_not_of('0') + 1);
    return price.ends_with('.') ? price.substr(0, price.size() - 1) : price;
}

Json pricing(const ModelCard& card) {
    return {{"prompt", token_price(card.input_price)},
            {"completion", token_price(card.output_price)},
            {"input_cache_read", token_price(card.cached_input_price.value_or(card.input_price))},
            {"image", "0"},
            {"request", "0"}};
}

Json features(const Markup& markup) {
    Json features = {"json_mode", "structured_outputs", "logprobs"};
    if (markup.calls != nullptr) {
        features.push_back("tools");
    }
    if (markup.reasoning != nullptr) {
        features.push_back("reasoning");
    }
    return features;
}

/// OpenAI's members, vLLM's `max_model_len`, OpenRouter's, and then Anthropic's.
Json model_json(const ServedModel& model) {
    const int context_length = model.engines.capacity().context_length;
    return {{"id", model.name},
            {"object", "model"},
            {"created", model.card.created},
            {"owned_by", "halfbyte"},
            {"max_model_len", context_length},
            {"name", model.name},
            {"context_length", context_length},
            {"max_output_length", context_length - 1},
            {"quantization", model.card.quantization},
            {"input_modalities", Json::array({"text"})},
            {"output_modalities", Json::array({"text"})},
            {"pricing", pricing(model.card)},
            {"supported_sampling_parameters",
             {"temperature", "top_p", "top_k", "min_p", "frequency_penalty", "presence_penalty",
              "repetition_penalty", "stop", "seed", "max_tokens", "logit_bias"}},
            {"supported_features", features(model.markup)},
            {"type", "model"},
            {"display_name", model.name},
            {"created_at", fmt::format("{:%FT%TZ}", fmt::gmtime(std::time_t{model.card.created}))},
            {"lifecycle", "active"},
            {"max_input_tokens", context_length - 1},
            {"max_tokens", context_length - 1}};
}

}  // namespace

std::string model_card(const ServedModel& model, std::string_view name) {
    if (name != model.name) {
        throw ApiError(
            404,
            fmt::format("There is no model '{:.200}': this server has '{}'.", name, model.name),
            "model", "model_not_found");
    }
    return to_text(model_json(model));
}

std::string model_list(const ServedModel& model) {
    return to_text({{"object", "list"},
                    {"data", Json::array({model_json(model)})},
                    {"has_more", false},
                    {"first_id", model.name},
                    {"last_id", model.name}});
}

}  // namespace halfbyte::openai
