#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace halfbyte {

struct ModelOptions;

/// What routers and gateways are told about a model. It changes no answer.
struct ModelCard {
    std::string path;
    std::string type;
    std::vector<std::string> architectures;
    std::string quantization;  // of most of the weights, as OpenRouter names it

    // In US dollars for a million tokens
    double input_price = 0;
    double output_price = 0;
    std::optional<double> cached_input_price;
};

/// Fills in all but the prices.
void describe_model(ModelCard& card, const ModelOptions& options,
                    const std::filesystem::path& folder);

}  // namespace halfbyte
