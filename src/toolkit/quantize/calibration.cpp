#include "toolkit/quantize/calibration.h"

#include <map>

#include "base/progress.h"
#include "checkpoint/encode/convert.h"
#include "toolkit/quantize/calibration_run.h"
#include "toolkit/quantize/error_feedback.h"
#include "toolkit/quantize/write_matrix.h"

namespace halfbyte {
namespace {

ErrorModel error_model(Hessian hessian, const WeightSpec& spec) {
    if (!hessian.is_finite()) {
        fail(
            "the inputs of {} overflow on the calibration text; the checkpoint is probably damaged",
            spec.name);
    }
    return std::move(hessian).into_error_model();
}

/// With no model, by the search alone.
StoredMatrix rounded(const StoredMatrix& source, const std::optional<ErrorModel>& model,
                     const Kernels& kernels) {
    return model ? with_error_feedback(source, *model, kernels)
                 : converted(source, WeightFormat::mxfp4, ScaleRule::least_error);
}

}  // namespace

bool can_be_calibrated(const PlannedMatrix& matrix) {
    return matrix.is_converted && matrix.shape.format == WeightFormat::mxfp4 &&
           is_mlp(matrix.spec.role) && !matrix.spec.mtp;
}

std::uint64_t calibration_bytes(const QuantizationPlan& plan, std::uint64_t tokens) {
    std::uint64_t widest = 0;
    for (const PlannedMatrix& matrix : plan.matrices) {
        widest =
            std::max<std::uint64_t>(widest, can_be_calibrated(matrix) ? matrix.shape.columns : 0);
    }
    return tokens * IntermediateTensors::row_bytes(plan.config) +
           2 * widest * widest * sizeof(float);
}

CalibrationReport calibrate(const QuantizationPlan& plan, const Checkpoint& input,
                            const CalibrationText& text, const Compute& compute,
                            const PartialOutput& output, Steps& steps) {
    std::map<std::string, const PlannedMatrix*> waiting;
    std::uint64_t bytes = 0;
    for (const PlannedMatrix& matrix : plan.matrices) {
        if (can_be_calibrated(matrix)) {
            waiting[matrix.spec.name] = &matrix;
            bytes += matrix.source.values.bytes;
        }
    }

    CalibrationRun run(plan.config, output.contents(), text, compute);
    Progress progress("Calibrating", bytes);

    // These matrices share their input. It is measured only if one of them needs it.
    const auto quantize = [&](std::span<const WeightSpec> matrices, bool has_enough,
                              FunctionRef<Hessian()> measure) {
        std::optional<ErrorModel> model;
        for (const WeightSpec& spec : matrices) {
            const auto entry = waiting.extract(spec.name);
            if (!entry) {
                continue;
            }
            const PlannedMatrix& planned = *entry.mapped();
            const std::uint64_t stored_bytes = planned.source.values.bytes;
            const bool taken = steps.take(spec.tensor_name(), [&] {
                if (has_enough && !model) {
                    model = error_model(measure(), spec);
                }
                const StoredMatrix source = input.matrix(spec.name, spec.rows, spec.columns);
                write_matrix(rounded(source, model, compute.kernels), planned, output, compute.pool,
                             [](int /*rows*/) {});
                progress.add(stored_bytes);
            });
            progress.skip(taken ? 0 : static_cast<std::int64_t>(stored_bytes));
        }
    };

    CalibrationReport report;
    for (int layer = 0; !waiting.empty(); ++layer) {
        for (const MlpUse& mlp : run.enter_layer(layer)) {
            const std::size_t before = waiting.size();
            const bool has_enough = mlp.tokens.size() >= kLeastCalibrationTokens;
            const std::span<const WeightSpec> matrices = mlp.matrices;
            quantize(matrices.first(2), has_enough, [&] { return run.input_hessian(mlp); });
            quantize(matrices.last(1), has_enough, [&] { return run.hidden_hessian(mlp); });
            if (waiting.size() < before) {
                ++(has_enough ? report.calibrated : report.with_few_tokens);
            }
            run.add_outputs(mlp);
        }
    }
    return report;
}

}  // namespace halfbyte
