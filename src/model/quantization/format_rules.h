#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/stored_matrix.h"
#include "model/weight_table.h"

namespace halfbyte {

/// Gives the modules that `pattern` matches a format, or keeps them from being quantized.
struct FormatRule {
    std::string pattern;
    std::optional<WeightFormat> format;

    bool matches(const WeightSpec& spec) const;
};

/// Other engines read these only unquantized.
bool is_always_kept(const WeightSpec& spec);

/// For each weight, the format that is asked for, if any. Later rules override earlier ones, and
/// those the default. Fails if a rule changes nothing.
std::vector<std::optional<WeightFormat>> apply_rules(const ModelConfig& config,
                                                     const std::vector<WeightSpec>& weights,
                                                     const std::vector<FormatRule>& rules);

/// Routed experts, or in a dense model the MLPs.
bool is_quantized_by_default(const ModelConfig& config, const WeightSpec& spec);

}  // namespace halfbyte
