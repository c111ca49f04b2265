#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "model/quantization/plan.h"
#include "toolkit/quantize/calibration_text.h"

namespace halfbyte {

/// All that decides a run's bytes, by names that mean something to the user.
using RunSettings = std::map<std::string, std::string>;

inline constexpr const char* kPatternsSetting = "patterns";
inline constexpr const char* kTextSetting = "calibration text";

// Journals hold these digests, so a change to one needs a migration.
std::string digest_of_input(const std::filesystem::path& folder, const Checkpoint& checkpoint);
std::string digest_of_formats(const QuantizationPlan& plan);
std::string digest_of_text(const CalibrationText& text);

}  // namespace halfbyte
