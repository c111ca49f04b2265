#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "checkpoint/exclude_patterns.h"
#include "model/quantization/plan.h"

namespace halfbyte {
namespace {

using enum WeightFormat;

/// SGLang and vLLM hold these unquantized too, so a pattern must spell out their own name to reach
/// them. An indexer's wk is joined to weights_proj, and is widened for that only from FP8.
bool is_spared(const WeightSpec& spec, const FormatRule& rule) {
    const std::string own_name = spec.name.substr(spec.name.rfind('.') + 1);
    const bool is_held_wide = spec.role == WeightRole::output_head ||
                              spec.role == WeightRole::mtp_projection ||
                              spec.role == WeightRole::gate || own_name == "weights_proj" ||
                              (own_name == "wk" && rule.format != fp8);
    return is_held_wide && rule.pattern.find(own_name) == std::string::npos;
}

void apply_rule(const FormatRule& rule, const std::vector<WeightSpec>& weights,
                std::vector<std::optional<WeightFormat>>& formats) {
    bool found = false;
    bool applied = false;
    std::string spared;
    for (std::size_t i = 0; i < weights.size(); ++i) {
        if (rule.pattern.empty() || !rule.matches(weights[i])) {
            continue;
        }
        found = true;
        if (rule.format && is_spared(weights[i], rule)) {
            spared = weights[i].name;
        } else if (!rule.format || !is_always_kept(weights[i])) {
            formats[i] = rule.format;
            applied = true;
        }
    }

    if (!found) {
        fail(
            "the pattern \"{}\" matches no module. A pattern is a run of whole name parts such "
            "as self_attn.o_proj, a glob such as \"*layers.3.*\", or a valid regular "
            "expression after re:",
            rule.pattern);
    }
    if (!applied && !spared.empty()) {
        fail(
            "the pattern \"{}\" matches only what other engines hold unquantized, such as {}; "
            "give that name to quantize it all the same",
            rule.pattern, spared);
    }
    if (!applied) {
        fail(
            "the pattern \"{}\" matches only weights that are never quantized, such as "
            "embeddings, routers, norms and biases",
            rule.pattern);
    }
}

/// With "mtp" for all up to the layer's number, if the name has one.
std::string mtp_alias(const std::string& name) {
    const auto starts_number = [](char dot, char next) {
        return dot == '.' && is_ascii_digit(next);
    };
    const auto number = std::ranges::adjacent_find(name, starts_number);
    return number == name.end()
               ? name
               : "mtp" + std::string(std::find(number + 1, name.end(), '.'), name.end());
}

}  // namespace

bool FormatRule::matches(const WeightSpec& spec) const {
    const auto matches_name = [&](std::string_view name) {
        return pattern_matches_any(pattern, {&name, 1});
    };
    const std::string name = spec.tensor_name();
    return matches_name(name) || (spec.mtp && matches_name(mtp_alias(name)));
}

bool is_always_kept(const WeightSpec& spec) {
    return !spec.is_matrix() || spec.bare || spec.role == WeightRole::embedding ||
           spec.role == WeightRole::router;
}

std::vector<std::optional<WeightFormat>> apply_rules(const ModelConfig& config,
                                                     const std::vector<WeightSpec>& weights,
                                                     const std::vector<FormatRule>& rules) {
    std::vector<std::optional<WeightFormat>> formats;
    formats.reserve(weights.size());
    for (const WeightSpec& spec : weights) {
        formats.push_back(is_quantized_by_default(config, spec) ? std::optional(mxfp4)
                                                                : std::nullopt);
    }
    for (const FormatRule& rule : rules) {
        apply_rule(rule, weights, formats);
    }
    return formats;
}

bool is_quantized_by_default(const ModelConfig& config, const WeightSpec& spec) {
    const bool has_experts = std::ranges::any_of(config.layers, &LayerConfig::has_experts);
    return spec.role == WeightRole::routed_expert ||
           (spec.role == WeightRole::dense_mlp && !has_experts);
}

}  // namespace halfbyte
