#include "model/quantization/plan.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/rounding.h"
#include "checkpoint/encode/convert.h"

namespace halfbyte {
namespace {

using enum WeightFormat;

PlannedMatrix plan_matrix(const WeightSpec& spec, MatrixLayout source,
                          std::optional<WeightFormat> wanted) {
    const WeightFormat stored = source.shape.format;
    if (stored == nvfp4) {
        source.values.reject(
            "is NVFP4, and rounding it again would only lose accuracy; serve this checkpoint as it "
            "is, or quantize its BF16 or FP8 original");
    }
    // SGLang and vLLM want different names for the scales of FP8 beside MXFP4, but both read BF16.
    // Nor can Quark's config describe compressed-tensors' INT4.
    const WeightFormat format = wanted.value_or(stored == fp8 || stored == int4 ? bf16 : stored);
    const bool has_other_scales = stored == fp8 && !has_square_scales(source);
    const MatrixShape shape = in_format(source.shape, format);
    return {spec, std::move(source), shape, format != stored || has_other_scales};
}

void mark_as_used(const PlannedMatrix& matrix, std::set<std::string>& used) {
    for (const StoredTensor* tensor : matrix.source.tensors()) {
        used.insert(tensor->name);
    }
    used.insert(matrix.spec.name +
                ".input_scale");  // activations are scaled at run time from now on
}

/// An engine may load a matrix that we do not use, such as one of an undeclared MTP layer.
std::vector<PlannedMatrix> widen_extras(const Checkpoint& checkpoint, std::set<std::string>& used) {
    std::vector<PlannedMatrix> matrices;
    for (const StoredTensor& tensor : checkpoint.tensors()) {
        if (used.contains(tensor.name) || tensor.dtype != "F8_E4M3" || tensor.shape.size() != 2 ||
            !tensor.name.ends_with(".weight")) {
            continue;
        }
        const std::string module = tensor.name.substr(0, tensor.name.rfind('.'));
        const MatrixLayout layout = checkpoint.matrix_layout(module);
        matrices.push_back(plan_matrix(
            {.name = module, .rows = layout.shape.rows, .columns = layout.shape.columns}, layout,
            std::nullopt));
        mark_as_used(matrices.back(), used);
    }
    return matrices;
}

/// Engines join these matrices into one, which has one format.
std::string fused_group(const std::string& module) {
    if (const std::size_t at = module.find(".experts."); at != std::string::npos) {
        return module.substr(0, at) + ".experts";
    }
    constexpr auto kGroups = std::to_array<std::pair<std::string_view, const char*>>({
        {".gate_proj", ".gate_up_proj"},
        {".up_proj", ".gate_up_proj"},
        {".w1", ".gate_up_proj"},
        {".w3", ".gate_up_proj"},
        {".q_proj", ".qkv_proj"},
        {".k_proj", ".qkv_proj"},
        {".v_proj", ".qkv_proj"},
        {".q_a_proj", ".qkv_a_proj"},
        {".kv_a_proj_with_mqa", ".qkv_a_proj"},
        {".wq_a", ".wqkv_a"},
        {".attn.wkv", ".attn.wqkv_a"},
        {".compressor.wkv", ".compressor.wkv_gate"},
        {".compressor.wgate", ".compressor.wkv_gate"},
        {".in_proj_qkv", ".in_proj_qkvz"},
        {".in_proj_z", ".in_proj_qkvz"},
        {".in_proj_b", ".in_proj_ba"},
        {".in_proj_a", ".in_proj_ba"},
    });
    for (const auto& [suffix, group] : kGroups) {
        if (module.ends_with(suffix)) {
            return module.substr(0, module.size() - suffix.size()) + group;
        }
    }
    return module;
}

void warn_of_mixed_groups(const std::vector<PlannedMatrix>& matrices) {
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
}

/// SGLang 1.0.1 finds Quark's FP8 scales in latent attention and its indexers, and misses most
/// others.
void warn_of_fp8_beside_mxfp4(const QuantizationPlan& plan) {
    const auto is_missed = [&](const PlannedMatrix& matrix) {
        const WeightSpec& spec = matrix.spec;
        const bool is_linear =
            spec.layer != kNoLayer && !spec.mtp &&
            plan.config.layers[spec.layer].attention == AttentionKind::delta_rule;
        return matrix.shape.format == fp8 &&
               (!plan.config.latent || is_linear || is_mlp(spec.role));
    };
    if (const auto missed = std::ranges::find_if(plan.matrices, is_missed);
        missed != plan.matrices.end()) {
        log_warning(
            "{} is FP8 beside MXFP4. halfbyte and Quark read that, but SGLang 1.0.1 does so only "
            "in latent attention",
            missed->spec.name);
    }
}

/// A square of FP8 would span the rows of both, which no longer share its scale.
bool can_interleave(const std::vector<PlannedMatrix>& matrices) {
    const auto is_unfit = [](const PlannedMatrix& gate, const PlannedMatrix& up) {
        return gate.spec.role == WeightRole::routed_expert &&
               gate.spec.name.ends_with(".gate_proj") &&
               (gate.shape.format == fp8 || gate.shape.format != up.shape.format);
    };
    const auto unfit = std::ranges::adjacent_find(matrices, is_unfit);
    if (unfit != matrices.end()) {
        log_warning(
            "{} is FP8 or differs from its up_proj, so the two cannot share a matrix. halfbyte "
            "reads them apart, but other engines do not",
            unfit->spec.name);
    }
    return unfit == matrices.end();
}

void require_a_change(const QuantizationPlan& plan) {
    const auto gets_quantized = [](const PlannedMatrix& matrix) {
        return matrix.is_converted && is_quantized(matrix.shape.format);
    };
    const auto is_done = [&](const PlannedMatrix& matrix) {
        return is_quantized_by_default(plan.config, matrix.spec) &&
               matrix.source.shape.format == mxfp4;
    };
    if (std::ranges::any_of(plan.matrices, gets_quantized)) {
        return;
    }
    if (const auto done = std::ranges::find_if(plan.matrices, is_done);
        done != plan.matrices.end()) {
        fail(
            "there is nothing to quantize: the {} are MXFP4 already. Serve this checkpoint as it "
            "is, or name other matrices with --mxfp4 or --fp8",
            name_of(done->spec.role));
    }
    fail("there is nothing to quantize: every matrix is kept, or has its format already");
}

}  // namespace

std::vector<TensorInfo> PlannedMatrix::output_tensors() const {
    const std::string weight = spec.tensor_name();
    const std::string scales = weight + std::string(scale_suffix);
    if (shape.format == mxfp4) {
        return {{weight, "U8", {shape.rows, shape.columns / 2}},
                {scales, "U8", {shape.rows, shape.scales_per_row()}}};
    }
    if (shape.format == fp8) {
        return {{weight, "F8_E4M3", {shape.rows, shape.columns}},
                {scales, "F32", {divide_up(shape.rows, kFp8Block), shape.scales_per_row()}}};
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

bool QuantizationPlan::has_mxfp4() const {
    return std::ranges::any_of(
        matrices, [](const PlannedMatrix& matrix) { return matrix.shape.format == mxfp4; });
}

std::string QuantizationPlan::stored_name(const std::string& name) const {
    for (const std::string_view half : {".gate_proj", ".up_proj"}) {
        if (const std::size_t at = name.find(half);
            interleaves_experts && at != std::string::npos) {
            return std::string(name).replace(at, half.size(), ".gate_up_proj");
        }
    }
    return name;
}

std::vector<TensorInfo> QuantizationPlan::output_tensors(const Checkpoint& input) const {
    std::vector<TensorInfo> tensors;
    tensors.reserve(input.tensors().size());
    const auto add = [&](TensorInfo tensor) {
        std::string name = stored_name(tensor.name);
        if (name == tensor.name) {
            tensors.push_back(std::move(tensor));
        } else if (tensor.name.find(".gate_proj.") != std::string::npos) {
            tensor.name = std::move(name);
            tensor.shape.front() *= 2;  // with the rows of its up_proj
            tensors.push_back(std::move(tensor));
        }
    };
    for (const WeightSpec& spec : vectors) {
        add(find_array(input, spec));
    }
    for (const PlannedMatrix& matrix : matrices) {
        std::ranges::for_each(matrix.output_tensors(), add);
    }
    for (const PlannedMatrix& matrix : widened_extras) {
        tensors.push_back(matrix.output_tensors().front());
    }
    tensors.insert(tensors.end(), extras.begin(), extras.end());
    return tensors;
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
            used.insert(find_array(checkpoint, spec).name);
            plan.vectors.push_back(spec);
            continue;
        }
        plan.matrices.push_back(plan_matrix(
            spec, checkpoint.matrix_layout(spec.name, spec.rows, spec.columns), formats[i]));
        mark_as_used(plan.matrices.back(), used);
    }
    plan.widened_extras = widen_extras(checkpoint, used);
    for (const StoredTensor& tensor : checkpoint.tensors()) {
        if (used.contains(tensor.name)) {
            continue;
        }
        if (!tensor.implied_bytes()) {
            tensor.reject(fmt::format("has the unknown type {}", tensor.dtype));
        }
        plan.extras.push_back(tensor);
    }

    require_a_change(plan);
    warn_of_mixed_groups(plan.matrices);
    plan.interleaves_experts = checkpoint.interleaves_experts() && can_interleave(plan.matrices);

    const auto rounds_int4 = [](const PlannedMatrix& matrix) {
        return matrix.source.shape.format == int4 && matrix.shape.format == mxfp4;
    };
    if (const auto found = std::ranges::find_if(plan.matrices, rounds_int4);
        found != plan.matrices.end()) {
        warn_of_rounding_int4(found->spec.name);
    }

    if (plan.has_mxfp4()) {
        warn_of_fp8_beside_mxfp4(plan);
    } else {
        for (PlannedMatrix& matrix : plan.matrices) {
            matrix.scale_suffix = kFp8ScaleSuffix;
        }
    }
    return plan;
}

void warn_of_rounding_int4(const std::string& module) {
    log_warning(
        "Matrices such as {} are INT4 already, which halfbyte serves as it is. MXFP4 rounds them a "
        "second time, and is only 6% smaller",
        module);
}

bool is_quantized(WeightFormat format) {
    return format != f32 && format != f16 && format != bf16;
}

bool has_square_scales(const MatrixLayout& layout) {
    const auto covers = [](int block, int size) { return block % kFp8Block == 0 || block >= size; };
    return covers(layout.block_rows, layout.shape.rows) &&
           covers(layout.shape.scale_columns, layout.shape.columns);
}

std::vector<WeightSpec> stored_weights(const ModelConfig& config, const Checkpoint& checkpoint) {
    std::vector<WeightSpec> weights = weight_table(config);
    std::erase_if(weights, [&](const WeightSpec& spec) {
        return spec.mtp && !checkpoint.contains(spec.tensor_name());
    });
    return weights;
}

}  // namespace halfbyte
