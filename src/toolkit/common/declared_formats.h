#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/stored_matrix.h"
#include "checkpoint/config_reader.h"
#include "model/weight_table.h"

namespace halfbyte {

/// The formats that a config.json's quantization_config gives a model's matrices.
class DeclaredFormats {
public:
    explicit DeclaredFormats(const std::filesystem::path& file);

    /// One for each weight, in the order of `weight_table`. An array's means nothing.
    std::vector<WeightFormat> of(std::span<const WeightSpec> table) const;

private:
    void read_formats(const ConfigReader& section);
    WeightFormat of_matrix(const WeightSpec& spec) const;

    WeightFormat plain_;
    WeightFormat usual_;
    bool is_fp8_method_ = false;
    bool has_fp4_experts_ = false;  // DeepSeek-V4 says so outside quantization_config
    std::vector<std::pair<std::string, WeightFormat>> exceptions_;  // the last that matches holds
};

}  // namespace halfbyte
