#include "quantize/plan.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/numbers.h"
#include "checkpoint/exclude_patterns.h"
#include "quantize/convert.h"

namespace halfbyte {
namespace {

using enum WeightFormat;

/// Other engines read these only unquantized.
bool is_always_kept(const WeightSpec& spec) {
    return !spec.is_matrix() || spec.role == WeightRole::embedding ||
           spec.role == WeightRole::router;
}

/// An MTP layer also answers to "mtp" in place of its number.
bool matches(const std::string& pattern, const WeightSpec& spec) {
    constexpr std::size_t kNumberAt = std::string_view("model.layers.").size();
    const std::string name = spec.tensor_name();
    const std::string alias = spec.mtp ? "mtp" + name.substr(name.find('.', kNumberAt)) : name;
    const std::array<std::string_view, 2> sorted_names = {name, alias};
    return pattern_matches_any(pattern, sorted_names);
}

/// For each weight, the format that is asked for, if any.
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
        bool found = false;
        bool applied = false;
        for (std::size_t i = 0; i < weights.size(); ++i) {
            if (!rule.pattern.empty() && matches(rule.pattern, weights[i])) {
                found = true;
                if (!rule.format || !is_always_kept(weights[i])) {
                    formats[i] = rule.format;
                    applied = true;
                }
            }
        }
        if (!found) {
            fail(
                "the pattern \"{}\" matches no module. A pattern is a run of whole name parts such "
                "as self_attn.o_proj, a glob such as \"*layers.3.*\", or a valid regular "
                "expression after re:",
                rule.pattern);
        }
        if (!applied) {
            fail(
                "the pattern \"{}\" matches only embeddings, routers, norms or biases, which are "
                "never quantized",
                rule.pattern);
        }
    }
    return formats;
}

/// Whether FP8 scales can be restated, without change, one for each square.
bool has_square_scales(const MatrixLayout& layout) {
    const auto covers = [](int block, int size) { return block % kFp8Block == 0 || block >= size; };
    return covers(layout.block_rows, layout.shape.rows) &&
           covers(layout.shape.scale_columns, layout.shape.columns);
}

PlannedMatrix plan_matrix(const WeightSpec& spec, MatrixLayout source,
                          std::optional<WeightFormat> wanted) {
    const WeightFormat stored = source.shape.format;
    if (stored == nvfp4) {
        source.values.reject(
            "is NVFP4, and rounding it again would only lose accuracy; serve this checkpoint as it "
            "is, or quantize its BF16 or FP8 original");
    }
    const bool has_other_scales = stored == fp8 && !has_square_scales(source);
    const WeightFormat format = wanted.value_or(has_other_scales ? bf16 : stored);
    const MatrixShape shape = in_format(source.shape, format);
    return {spec, std::move(source), shape, format != stored || has_other_scales};
}

/// Engines join these matrices into one, which has one format.
std::string fused_group(const std::string& module) {
    if (const std::size_t at = module.find(".experts."); at != std::string::npos) {
        return module.substr(0, at) + ".experts";
    }
    constexpr auto kGroups = std::to_array<std::pair<std::string_view, const char*>>({
        {".gate_proj", ".gate_up_proj"},
        {".up_proj", ".gate_up_proj"},
        {".q_proj", ".qkv_proj"},
        {".k_proj", ".qkv_proj"},
        {".v_proj", ".qkv_proj"},
        {".q_a_proj", ".qkv_a_proj"},
        {".kv_a_proj_with_mqa", ".qkv_a_proj"},
    });
    for (const auto& [suffix, group] : kGroups) {
        if (module.ends_with(suffix)) {
            return module.substr(0, module.size() - suffix.size()) + group;
        }
    }
    return module;
}

void warn_of_surprises(const std::vector<PlannedMatrix>& matrices) {
    std::map<std::string, WeightFormat> groups;
    for (const PlannedMatrix& matrix : matrices) {
        const auto [group, is_new] =
            groups.emplace(fused_group(matrix.spec.name), matrix.shape.format);
        if (group->second != matrix.shape.format &&
            (is_quantized(group->second) || is_quantized(matrix.shape.format))) {
            log_warning(
                "{} mixes {} with {}. halfbyte reads that, but engines that fuse these matrices do "
                "not",
                group->first, name_of(group->second), name_of(matrix.shape.format));
            break;
        }
    }
    const auto is_widened = [](const PlannedMatrix& matrix) {
        return matrix.is_converted && matrix.shape.format == bf16;
    };
    if (const auto widened = std::ranges::count_if(matrices, is_widened); widened > 0) {
        log_warning(
            "{0} FP8 matrices are not scaled in blocks of {1} x {1}, so they are kept as BF16",
            widened, kFp8Block);
    }
}

}  // namespace

std::vector<TensorInfo> PlannedMatrix::output_tensors() const {
    const std::string weight = spec.tensor_name();
    if (shape.format == mxfp4) {
        return {{weight, "U8", {shape.rows, shape.columns / 2}},
                {weight + "_scale", "U8", {shape.rows, shape.scales_per_row()}}};
    }
    if (shape.format == fp8) {
        return {
            {weight, "F8_E4M3", {shape.rows, shape.columns}},
            {weight + "_scale", "F32", {divide_up(shape.rows, kFp8Block), shape.scales_per_row()}}};
    }
    return {{weight, std::string(name_of(shape.format)), {shape.rows, shape.columns}}};
}

std::uint64_t PlannedMatrix::output_bytes() const {
    std::uint64_t bytes = 0;
    for (const TensorInfo& tensor : output_tensors()) {
        bytes += *tensor.implied_bytes();
    }
    return bytes;
}

QuantizationPlan plan_quantization(const ModelConfig& config, const Checkpoint& checkpoint,
                                   const std::vector<FormatRule>& rules) {
    const std::vector<WeightSpec> weights = stored_weights(config, checkpoint);
    const std::vector<std::optional<WeightFormat>> formats = apply_rules(config, weights, rules);

    QuantizationPlan plan = {config};
    std::set<std::string> used;
    for (std::size_t i = 0; i < weights.size(); ++i) {
        const WeightSpec& spec = weights[i];
        if (!spec.is_matrix()) {
            used.insert(checkpoint.vector_layout(spec.name, spec.rows).name);
            plan.vectors.push_back(spec);
            continue;
        }
        plan.matrices.push_back(plan_matrix(
            spec, checkpoint.matrix_layout(spec.name, spec.rows, spec.columns), formats[i]));
        for (const StoredTensor* tensor : plan.matrices.back().source.tensors()) {
            used.insert(tensor->name);
        }
        used.insert(spec.name + ".input_scale");  // activations are scaled at run time from now on
    }
    for (const StoredTensor& tensor : checkpoint.tensors()) {
        if (used.contains(tensor.name)) {
            continue;
        }
        if (!tensor.implied_bytes()) {
            tensor.reject(fmt::format("has the unknown type {}", tensor.dtype));
        }
        plan.extras.push_back(tensor);
    }

    const auto gets_quantized = [](const PlannedMatrix& matrix) {
        return matrix.is_converted && is_quantized(matrix.shape.format);
    };
    if (std::ranges::none_of(plan.matrices, gets_quantized)) {
        fail("there is nothing to quantize: every matrix is kept, or has its format already");
    }
    warn_of_surprises(plan.matrices);
    return plan;
}

bool is_quantized_by_default(const ModelConfig& config, const WeightSpec& spec) {
    const bool has_experts = std::ranges::any_of(config.layers, &LayerConfig::has_experts);
    return spec.role == WeightRole::routed_expert ||
           (spec.role == WeightRole::dense_mlp && !has_experts);
}

bool is_quantized(WeightFormat format) {
    return format != f32 && format != f16 && format != bf16;
}

std::vector<WeightSpec> stored_weights(const ModelConfig& config, const Checkpoint& checkpoint) {
    std::vector<WeightSpec> weights = weight_table(config);
    std::erase_if(weights, [&](const WeightSpec& spec) {
        return spec.mtp && !checkpoint.contains(spec.tensor_name());
    });
    return weights;
}

}  // namespace halfbyte
