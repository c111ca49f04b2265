#include "toolkit/quantize/calibration.h"

#include <map>

#include "base/progress.h"
#include "checkpoint/encode/convert.h"
#include "toolkit/quantize/calibration_run.h"
#include "toolkit/quantize/error_feedback.h"
#include "toolkit/quantize/write_matrix.h"

namespace halfbyte {
namespace {

/// The stored size of each matrix that is still to be written.
using Waiting = std::map<std::string, std::uint64_t>;

class Calibrator {
public:
    Calibrator(const Checkpoint& input, const Compute& compute, const PartialOutput& output,
               Steps& steps, Waiting waiting, std::uint64_t bytes)
        : input_(input),
          compute_(compute),
          output_(output),
          steps_(steps),
          waiting_(std::move(waiting)),
          progress_("Calibrating", bytes) {}

    bool is_done() const { return waiting_.empty(); }
    const CalibrationReport& report() const { return report_; }

    void quantize(const MlpUse& mlp, const CalibrationRun& run) {
        const std::size_t before = waiting_.size();
        const bool has_enough = mlp.tokens.size() >= kLeastCalibrationTokens;
        const std::span<const WeightSpec> matrices = mlp.matrices;
        quantize(matrices.first(2), has_enough, [&] { return run.input_hessian(mlp); });
        quantize(matrices.last(1), has_enough, [&] { return run.hidden_hessian(mlp); });
        if (waiting_.size() < before) {
            ++(has_enough ? report_.calibrated : report_.with_few_tokens);
        }
    }

private:
    /// Matrices that share their input. It is measured only if one of them needs it.
    void quantize(std::span<const WeightSpec> matrices, bool has_enough,
                  FunctionRef<Hessian()> measure) {
        std::optional<ErrorModel> model;
        for (const WeightSpec& spec : matrices) {
            const auto entry = waiting_.extract(spec.name);
            if (!entry) {
                continue;
            }
            const bool taken = steps_.take(spec.tensor_name(), [&] {
                if (has_enough && !model) {
                    model = error_model(measure(), spec);
                }
                write(spec, model);
                progress_.add(entry.mapped());
            });
            progress_.skip(taken ? 0 : static_cast<std::int64_t>(entry.mapped()));
        }
    }

    static ErrorModel error_model(Hessian hessian, const WeightSpec& spec) {
        if (!hessian.is_finite()) {
            fail(
                "the inputs of {} overflow on the calibration text; the checkpoint is probably "
                "damaged",
                spec.name);
        }
        return std::move(hessian).into_error_model();
    }

    void write(const WeightSpec& spec, const std::optional<ErrorModel>& model) const {
        const StoredMatrix source = input_.matrix(spec.name, spec.rows, spec.columns);
        write_matrix(model ? with_error_feedback(source, *model, compute_.kernels)
                           : converted(source, WeightFormat::mxfp4, ScaleRule::least_error),
                     kQuarkScaleSuffix, output_, compute_.pool, [](int /*rows*/) {});
    }

    const Checkpoint& input_;
    Compute compute_;
    const PartialOutput& output_;
    Steps& steps_;
    Waiting waiting_;
    Progress progress_;
    CalibrationReport report_;
};

}  // namespace

bool can_be_calibrated(const PlannedMatrix& matrix) {
    return matrix.is_converted && matrix.shape.format == WeightFormat::mxfp4 &&
           is_mlp(matrix.spec.role) && !matrix.spec.mtp;
}

std::uint64_t calibration_bytes(const QuantizationPlan& plan, std::uint64_t tokens) {
    const ModelConfig& config = plan.config;
    const std::uint64_t state =
        2 * config.hidden_size + (config.indexer ? config.indexer->top_k : 0);
    std::uint64_t widest = 0;
    for (const PlannedMatrix& matrix : plan.matrices) {
        widest =
            std::max<std::uint64_t>(widest, can_be_calibrated(matrix) ? matrix.shape.columns : 0);
    }
    return (tokens * state + 2 * widest * widest) * sizeof(float);
}

CalibrationReport calibrate(const QuantizationPlan& plan, const Checkpoint& input,
                            const CalibrationText& text, const Compute& compute,
                            const PartialOutput& output, Steps& steps) {
    Waiting waiting;
    std::uint64_t bytes = 0;
    for (const PlannedMatrix& matrix : plan.matrices) {
        if (can_be_calibrated(matrix)) {
            bytes += waiting[matrix.spec.name] = matrix.source.values.bytes;
        }
    }

    CalibrationRun run(plan.config, output.contents(), text, compute);
    Calibrator calibrator(input, compute, output, steps, std::move(waiting), bytes);
    for (int layer = 0; !calibrator.is_done(); ++layer) {
        for (const MlpUse& mlp : run.enter_layer(layer)) {
            calibrator.quantize(mlp, run);
            run.add_outputs(mlp);
        }
    }
    return calibrator.report();
}

}  // namespace halfbyte
