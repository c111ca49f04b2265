#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "model/weight_table.h"

namespace halfbyte {

/// Gives the modules that `pattern` matches a format, or keeps them from being quantized.
struct FormatRule {
    std::string pattern;
    std::optional<WeightFormat> format;

    bool matches(const WeightSpec& spec) const;
};

/// Says what it costs to make MXFP4 of a matrix that is stored as INT4.
void warn_of_rounding_int4(const std::string& module);

/// Other engines read these only unquantized.
bool is_always_kept(const WeightSpec& spec);

/// For each weight, the format that is asked for, if any. Later rules override earlier ones, and
/// those the default. Fails if a rule changes nothing.
std::vector<std::optional<WeightFormat>> apply_rules(const ModelConfig& config,
                                                     const std::vector<WeightSpec>& weights,
                                                     const std::vector<FormatRule>& rules);

/// Routed experts, or in a dense model the MLPs.
bool is_quantized_by_default(const ModelConfig& config, const WeightSpec& spec);

// What follows a weight's name in that of its scales.
inline constexpr std::string_view kQuarkScaleSuffix = "_scale";
inline constexpr std::string_view kFp8ScaleSuffix = "_scale_inv";

struct PlannedMatrix {
    WeightSpec spec;
    MatrixLayout source;
    MatrixShape shape;  // as it will be written

    /// Whether its values change.
    bool is_converted = false;

    std::string_view scale_suffix = kQuarkScaleSuffix;

    /// The weight and then its scales, if it has any.
    std::vector<TensorInfo> output_tensors() const;
    std::uint64_t output_bytes() const;
};

/// What becomes of every tensor of a checkpoint.
struct QuantizationPlan {
    ModelConfig config;
    std::vector<PlannedMatrix> matrices;        // in the model's order
    std::vector<WeightSpec> vectors;            // copied
    std::vector<StoredTensor> extras;           // copied, though the model does not use them
    std::vector<PlannedMatrix> widened_extras;  // those of them that are FP8 matrices

    /// Each expert's gate and up rows alternate in one matrix, as in Quark's gpt-oss.
    bool interleaves_experts = false;

    /// Of the module or the tensor that will hold this one.
    std::string stored_name(const std::string& name) const;

    /// Only then is the layout Quark's. FP8 alone has one that every engine reads.
    bool has_mxfp4() const;

    /// In the order of the files.
    std::vector<TensorInfo> output_tensors(const Checkpoint& input) const;
};

QuantizationPlan plan_quantization(const ModelConfig& config, const Checkpoint& checkpoint,
                                   const std::vector<FormatRule>& rules);

bool is_quantized(WeightFormat format);

/// Whether FP8 scales can be restated, without change, one for each square.
bool has_square_scales(const MatrixLayout& layout);

/// The model's table of weights, less what the checkpoint has dropped of its MTP layers.
std::vector<WeightSpec> stored_weights(const ModelConfig& config, const Checkpoint& checkpoint);

}  // namespace halfbyte
