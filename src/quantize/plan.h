#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "model/weight_table.h"

namespace halfbyte {

/// Gives the modules that `pattern` matches a format, or keeps them as they are.
struct FormatRule {
    std::string pattern;
    std::optional<WeightFormat> format;
};

struct PlannedMatrix {
    WeightSpec spec;
    MatrixLayout source;
    MatrixShape shape;  // as it will be written

    /// Whether its values change.
    bool is_converted = false;

    /// The weight and then its scales, if it has any.
    std::vector<TensorInfo> output_tensors() const;
    std::uint64_t output_bytes() const;
};

/// What becomes of every tensor of a checkpoint.
struct QuantizationPlan {
    ModelConfig config;
    std::vector<PlannedMatrix> matrices;  // in the model's order
    std::vector<WeightSpec> vectors;      // copied
    std::vector<StoredTensor> extras;     // copied, though the model does not use them
};

/// Later rules override earlier ones, and those the default. Fails if a rule matches nothing.
QuantizationPlan plan_quantization(const ModelConfig& config, const Checkpoint& checkpoint,
                                   const std::vector<FormatRule>& rules);

/// Routed experts, or in a dense model the MLPs.
bool is_quantized_by_default(const ModelConfig& config, const WeightSpec& spec);

bool is_quantized(WeightFormat format);

/// The model's table of weights, less what the checkpoint has dropped of its MTP layers.
std::vector<WeightSpec> stored_weights(const ModelConfig& config, const Checkpoint& checkpoint);

}  // namespace halfbyte
