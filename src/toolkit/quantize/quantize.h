#pragma once

#include <filesystem>
#include <functional>

#include "checkpoint/encode/encoders.h"
#include "checkpoint/safetensors_writer.h"
#include "model/quantization/plan.h"
#include "toolkit/quantize/calibration.h"
#include "toolkit/quantize/partial_output.h"

namespace halfbyte {

struct QuantizeOptions {
    std::vector<FormatRule> rules;
    ScaleRule scale_rule = ScaleRule::least_error;
    std::uint64_t max_shard_bytes = SafetensorsWriter::kDefaultShardBytes;
    int threads = 1;

    std::filesystem::path calibration_file;  // empty for no calibration
    int calibration_tokens = 65'536;
    int calibration_length = 1024;
    std::string kernels = "auto";  // for calibration's forward pass

    /// Asked between tensors. If it says so, the run saves its place and fails.
    std::function<bool()> should_stop;
};

/// The conversion of one checkpoint. Making it checks the input and the options, and writes
/// nothing.
class Quantizer {
public:
    Quantizer(std::filesystem::path input, QuantizeOptions options);

    const std::filesystem::path& input() const { return input_; }
    const QuantizeOptions& options() const { return options_; }
    const QuantizationPlan& plan() const { return plan_; }
    const Checkpoint& checkpoint() const { return checkpoint_; }
    const CalibrationText& calibration_text() const { return text_; }

    /// Writes the checkpoint, or the rest of it if an earlier run with these options was cut short.
    CalibrationReport run(const std::filesystem::path& folder) const;

private:
    RunSettings settings() const;
    bool awaits_calibration(const PlannedMatrix& matrix) const;
    StoredMatrix as_planned(const PlannedMatrix& matrix) const;
    void stream(const PartialOutput& output, Steps& steps, ThreadPool& pool) const;

    std::filesystem::path input_;
    QuantizeOptions options_;
    ModelConfig config_;  // first, so that an unknown architecture is the first complaint
    Checkpoint checkpoint_;
    QuantizationPlan plan_;
    CalibrationText text_;
};

/// What `quantizer` can use of a run whose journal has version 1, with these settings and steps.
Inheritance inherit_from_version_1(const Quantizer& quantizer, RunSettings settings,
                                   std::size_t steps);

}  // namespace halfbyte
