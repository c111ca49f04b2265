#pragma once

// All of a quantized checkpoint but its weights.

#include <filesystem>
#include <string>
#include <vector>

#include "model/quantization/plan.h"

namespace halfbyte {

struct SideFile {
    std::filesystem::path name;  // within the model's folder
    std::string content;
};

/// The input's tokenizer, templates, licence and the like, and last its config.json with a
/// quantization_config that describes the plan.
std::vector<SideFile> side_files(const std::filesystem::path& input, const QuantizationPlan& plan);

}  // namespace halfbyte
