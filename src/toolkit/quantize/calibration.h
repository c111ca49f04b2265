#pragma once

#include "model/quantization/plan.h"
#include "toolkit/quantize/calibration_text.h"
#include "toolkit/quantize/float_grid.h"
#include "toolkit/quantize/steps.h"

namespace halfbyte {

/// Counts of experts and dense MLPs.
struct CalibrationReport {
    int calibrated = 0;
    int with_few_tokens = 0;  // and so rounded by the search alone
};

/// The MLPs and experts that become MXFP4, outside the MTP layer.
bool can_be_calibrated(const PlannedMatrix& matrix);

/// The memory for the state of so many tokens and for the statistics of the widest matrix.
std::uint64_t calibration_bytes(const QuantizationPlan& plan, std::uint64_t tokens);

/// Writes those matrices, layer by layer, once `output` has all the others. The text runs through
/// the output itself, so each matrix is fitted to the inputs that it will really get, and a resumed
/// run finds the state of the run that was cut short.
CalibrationReport calibrate(const QuantizationPlan& plan, const Checkpoint& input,
                            const CalibrationText& text, const Compute& compute,
                            const PartialOutput& output, Steps& steps);

}  // namespace halfbyte
