#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "checkpoint/config_reader.h"

namespace halfbyte {

/// The little that config.json tells us of how weights are stored. Formats are not among it: they
/// come from the stored tensors.
struct QuantizationConfig {
    int block_rows = 128;  // of FP8 scales
    int block_columns = 128;
    bool declares_fnuz = false;
    bool interleaves_experts = false;  // as gpt-oss does, in stacks with the names of others
    std::vector<std::string> exclude_patterns;
};

/// The quantization_config, which some models with an image tower keep inside text_config.
std::optional<ConfigReader> quantization_section(const ConfigReader& config);

QuantizationConfig read_quantization_config(const ConfigReader& config);

/// The formats, such as "FP4", to which the config asks an engine to round the inputs of matrices.
std::set<std::string> asked_activations(const ConfigReader& config);

/// Notes a method that the config declares and that we cannot read, before any weight is fetched.
void check_quantization_method(const ConfigReader& config);

inline constexpr const char* kSupportedFormats =
    "the supported formats are F32, F16, BF16, FP8 (E4M3), MXFP4, NVFP4 and INT4";

inline constexpr const char* kSupportedIntegers =
    "packed integers are supported only as symmetric INT4 in groups of 32 neighbouring columns";

}  // namespace halfbyte
