#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/generation_config.h"
#include "model/layout.h"
#include "text/output/markup.h"

namespace halfbyte {

class ChatTemplate;
class Replicas;
class Tokenizer;
struct ModelOptions;

/// What routers and gateways are told about a model. It changes no answer.
struct ModelCard {
    std::string path;
    std::string type;
    std::vector<std::string> architectures;
    std::string quantization;  // of most of the weights, as OpenRouter names it
    std::int64_t created = 0;  // when serving began, in seconds since 1970

    // In US dollars for a million tokens
    double input_price = 0;
    double output_price = 0;
    std::optional<double> cached_input_price;
};

/// Fills in all but the prices.
void describe_model(ModelCard& card, const ModelOptions& options,
                    const std::filesystem::path& folder);

/// A loaded model. What it refers to must outlive the server.
struct ServedModel {
    std::string name;
    Replicas& engines;
    const Tokenizer& tokenizer;
    const ChatTemplate* chat_template = nullptr;  // without one, chat requests are refused
    GenerationConfig defaults;
    Layout layout;
    int experts = 0;  // in a layer
    Markup markup;
    bool raw_calls = false;  // the operator wants calls left in the text

    /// A JSON object of template variables, for requests that lack them.
    std::string template_defaults = "{}";
    ModelCard card;
};

}  // namespace halfbyte
