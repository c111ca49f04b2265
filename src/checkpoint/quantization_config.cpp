#include "checkpoint/quantization_config.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace halfbyte {
namespace {

constexpr int kMaxBlock = 1 << 20;

void read_block_size(const ConfigReader& section, const std::string& key,
                     QuantizationConfig& quantization) {
    const std::vector<int> block = section.integers(key, 1, kMaxBlock);
    if (block.size() == 2) {
        quantization.block_rows = block[0];
        quantization.block_columns = block[1];
    } else if (!block.empty()) {
        section.invalid(key, "must be two numbers, rows and columns");
    }
}

bool declares_fnuz(const ConfigReader& section) {
    return section.text("fmt").find("fnuz") != std::string::npos;
}

void refuse_value(const ConfigReader& section, const std::string& key, const std::string& value) {
    section.unsupported(
        key, fmt::format("is \"{}\", which is not supported; {}", value, kSupportedFormats));
}

}  // namespace

QuantizationConfig read_quantization_config(const ConfigReader& config) {
    QuantizationConfig quantization;
    const std::optional<ConfigReader> section = config.section("quantization_config");
    if (!section) {
        return quantization;
    }
    read_block_size(*section, "weight_block_size", quantization);
    quantization.declares_fnuz = declares_fnuz(*section);
    // These lists decide nothing, so not even a malformed one may stop a load.
    for (const char* key : {"exclude", "ignore", "modules_to_not_convert", "ignored_layers"}) {
        for (std::string& pattern : section->texts_among(key)) {
            quantization.exclude_patterns.push_back(std::move(pattern));
        }
    }
    return quantization;
}

void check_quantization_method(const ConfigReader& config) {
    const std::optional<ConfigReader> section = config.section("quantization_config");
    if (!section) {
        return;
    }
    // A method that is not named here is judged by its tensors.
    constexpr auto kOtherMethods = std::to_array<std::string_view>(
        {"aqlm", "auto-round", "awq", "bitnet", "bitsandbytes", "exl2", "exl3", "gptq", "hqq"});
    const std::string method = section->text("quant_method");
    if (std::ranges::find(kOtherMethods, method) != kOtherMethods.end()) {
        refuse_value(*section, "quant_method", method);
    }
    if (declares_fnuz(*section)) {
        refuse_value(*section, "fmt", section->text("fmt"));
    }
    if (const std::string algorithm = section->text("quant_algo");
        algorithm.find("AWQ") != std::string::npos) {
        refuse_value(*section, "quant_algo", algorithm);
    }
    if (method == "compressed-tensors") {
        if (const std::string format = section->text("format");
            format.ends_with("pack-quantized") && !format.ends_with("fp4-pack-quantized")) {
            refuse_value(*section, "format", format);
        }
        if (section->section("transform_config")) {
            section->unsupported("transform_config", "is set, but rotations are not supported");
        }
    }
}

}  // namespace halfbyte
