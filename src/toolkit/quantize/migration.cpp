// The same command made other bytes in release 0.1.0. This works out what it did, and keeps each
// finished tensor that would come out the same today.

#include "toolkit/quantize/quantize.h"

#include <algorithm>

#include "checkpoint/encode/convert.h"
#include "toolkit/common/misread_theta.h"

namespace halfbyte {
namespace {

using enum WeightFormat;

/// Its patterns spared no matrix, and it left FP8 as it was.
WeightFormat released_format(const PlannedMatrix& matrix, const ModelConfig& config,
                             const std::vector<FormatRule>& rules) {
    const WeightFormat stored = matrix.source.shape.format;
    const WeightFormat kept = stored == fp8 && !has_square_scales(matrix.source) ? bf16 : stored;

    WeightFormat format = is_quantized_by_default(config, matrix.spec) ? mxfp4 : kept;
    for (const FormatRule& rule : rules) {
        if (!is_always_kept(matrix.spec) && rule.matches(matrix.spec)) {
            format = rule.format.value_or(kept);
        }
    }
    return format;
}

/// Its layout was always Quark's, and it copied all that the model does not use.
QuantizationPlan released_plan(const Quantizer& quantizer) {
    QuantizationPlan plan = quantizer.plan();
    for (PlannedMatrix& matrix : plan.matrices) {
        matrix.shape = in_format(matrix.source.shape,
                                 released_format(matrix, plan.config, quantizer.options().rules));
        matrix.scale_suffix = kQuarkScaleSuffix;
    }
    for (const PlannedMatrix& matrix : plan.widened_extras) {
        for (const StoredTensor* tensor : matrix.source.tensors()) {
            plan.extras.push_back(*tensor);
        }
        if (const auto* scale = quantizer.checkpoint().find(matrix.spec.name + ".input_scale")) {
            plan.extras.push_back(*scale);
        }
    }
    plan.widened_extras.clear();
    std::ranges::sort(plan.extras, {}, &StoredTensor::name);
    return plan;
}

/// It ignored add_bos_token.
std::string digest_of_text_without_bos(const Quantizer& quantizer) {
    const QuantizeOptions& options = quantizer.options();
    return digest_of_text(read_calibration_text(
        options.calibration_file, quantizer.input(), quantizer.plan().config,
        options.calibration_tokens, options.calibration_length, /*add_special_tokens=*/false));
}

struct EarlierStep {
    std::string tensor;
    bool is_same_today = true;
};

/// In the order in which they were taken.
std::vector<EarlierStep> steps_of(const QuantizationPlan& then, const QuantizationPlan& now,
                                  bool calibrates, bool has_same_activations) {
    std::set<std::string> extras_now;
    for (const StoredTensor& extra : now.extras) {
        extras_now.insert(extra.name);
    }

    std::vector<EarlierStep> steps;
    steps.reserve(then.vectors.size() + then.extras.size() + then.matrices.size());
    for (const WeightSpec& spec : then.vectors) {
        steps.push_back({spec.name});
    }
    for (const StoredTensor& extra : then.extras) {
        steps.push_back({extra.name, extras_now.contains(extra.name)});
    }
    for (const PlannedMatrix& matrix : then.widened_extras) {
        steps.push_back({matrix.spec.tensor_name()});
    }

    // A calibrated matrix is fitted to what all the matrices before it make of the text.
    std::vector<EarlierStep> calibrated;
    for (std::size_t i = 0; i < then.matrices.size(); ++i) {
        const PlannedMatrix& matrix = then.matrices[i];
        const bool has_same_format = matrix.shape.format == now.matrices[i].shape.format;
        has_same_activations = has_same_activations && has_same_format;
        if (calibrates && can_be_calibrated(matrix)) {
            calibrated.push_back({matrix.spec.tensor_name(), has_same_activations});
        } else {
            steps.push_back({matrix.spec.tensor_name(), has_same_format});
        }
    }
    steps.insert(steps.end(), calibrated.begin(), calibrated.end());
    return steps;
}

}  // namespace

Inheritance inherit_from_version_1(const Quantizer& quantizer, RunSettings settings,
                                   std::size_t steps) {
    const QuantizationPlan& now = quantizer.plan();
    const CalibrationText& text = quantizer.calibration_text();

    // Programs between that release and version 2 had today's plan.
    QuantizationPlan then = released_plan(quantizer);
    if (settings[kPatternsSetting] == digest_of_formats(then)) {
        settings[kPatternsSetting] = digest_of_formats(now);
    } else {
        then = now;
    }

    bool has_same_activations = !theta_once_misread(quantizer.input());
    if (!text.empty() && settings[kTextSetting] != digest_of_text(text) &&
        settings[kTextSetting] == digest_of_text_without_bos(quantizer)) {
        settings[kTextSetting] = digest_of_text(text);
        has_same_activations = false;
    }

    std::vector<EarlierStep> done = steps_of(then, now, !text.empty(), has_same_activations);
    done.resize(std::min(steps, done.size()));

    Inheritance inheritance = {std::move(settings), then.output_tensors(quantizer.checkpoint())};
    for (const EarlierStep& step : done) {
        (step.is_same_today ? inheritance.kept : inheritance.outdated).insert(step.tensor);
    }
    return inheritance;
}

}  // namespace halfbyte
