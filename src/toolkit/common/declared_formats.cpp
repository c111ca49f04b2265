#include "toolkit/common/declared_formats.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/strings.h"
#include "checkpoint/exclude_patterns.h"

namespace halfbyte {
namespace {

using enum WeightFormat;

/// Vendors name a format in many ways, but each name holds one of these.
std::optional<WeightFormat> format_named(const std::string& name) {
    constexpr auto kWords =
        std::to_array<std::pair<const char*, WeightFormat>>({{"nvfp4", nvfp4},
                                                             {"fp4", mxfp4},
                                                             {"fp8", fp8},
                                                             {"float-quantized", fp8},
                                                             {"pack-quantized", int4}});
    for (const auto& [word, format] : kWords) {
        if (ascii_lower_case(name).find(word) != std::string::npos) {
            return format;
        }
    }
    return std::nullopt;
}

/// Of one of Quark's layer configs.
std::optional<WeightFormat> quark_format(const std::optional<ConfigReader>& layer) {
    const std::optional<ConfigReader> weight = layer ? layer->section("weight") : std::nullopt;
    return weight ? format_named(weight->text("dtype")) : std::nullopt;
}

/// FP8 checkpoints often leave these out of their list, and never quantize them.
bool is_never_fp8(const WeightSpec& spec) {
    const bool joins_inputs = spec.role == WeightRole::mtp_projection && spec.columns > spec.rows;
    return spec.role == WeightRole::output_head || spec.role == WeightRole::gate || joins_inputs ||
           spec.name.ends_with(".weights_proj");
}

/// GLM-5.3-Flash's list has the names that engines give the weights.
std::string without_language_model(std::string name) {
    constexpr std::string_view kRoot = "model.language_model.";
    return name.starts_with(kRoot) ? name.replace(0, kRoot.size(), "model.") : name;
}

}  // namespace

DeclaredFormats::DeclaredFormats(const std::filesystem::path& file) {
    const ConfigReader config(file);
    const std::string dtype = config.text("dtype", config.text("torch_dtype"));
    plain_ = dtype == "float32" ? f32 : (dtype == "float16" ? f16 : bf16);
    usual_ = plain_;
    has_fp4_experts_ = config.text("expert_dtype") == "fp4";

    if (const std::optional<ConfigReader> section = quantization_section(config)) {
        read_formats(*section);
        for (const std::string& pattern : read_quantization_config(config).exclude_patterns) {
            exceptions_.emplace_back(pattern, plain_);
        }
    }
    config.fail_on_problems();
}

void DeclaredFormats::read_formats(const ConfigReader& section) {
    std::optional<WeightFormat> usual = quark_format(section.section("global_quant_config"));
    for (const char* key : {"quant_algo", "format", "quant_method"}) {
        usual = usual ? usual : format_named(section.text(key));
    }
    if (const std::optional<ConfigReader> layers = section.section("quantized_layers")) {
        usual = usual.value_or(plain_);  // ModelOpt's mixed precision names each module
        for (const std::string& module : layers->keys()) {
            const std::optional<ConfigReader> layer = layers->section(module);
            const std::string algorithm = layer ? layer->text("quant_algo") : "";
            exceptions_.emplace_back(module, format_named(algorithm).value_or(plain_));
        }
    }
    if (!usual) {
        section.unsupported("quant_method",
                            "does not tell the formats; give the folder with the weights");
    }
    usual_ = usual.value_or(plain_);
    is_fp8_method_ = section.text("quant_method") == "fp8";

    if (const std::optional<ConfigReader> layers = section.section("layer_quant_config")) {
        for (const std::string& pattern : layers->keys()) {
            exceptions_.emplace_back(pattern,
                                     quark_format(layers->section(pattern)).value_or(plain_));
        }
    }
}

std::vector<WeightFormat> DeclaredFormats::of(std::span<const WeightSpec> table) const {
    // Matching each of 60,000 experts' matrices would take seconds, so a layer's first stands in.
    std::map<std::string, WeightFormat> first_expert;
    std::vector<WeightFormat> formats;
    for (const WeightSpec& spec : table) {
        if (!spec.is_matrix()) {
            formats.push_back(plain_);
            continue;
        }
        WeightFormat& format = first_expert[spec.name.substr(spec.name.rfind('.') + 1)];
        if (spec.role != WeightRole::routed_expert ||
            spec.name.find(".experts.0.") != std::string::npos) {
            format = of_matrix(spec);
        }
        formats.push_back(format);
    }
    return formats;
}

WeightFormat DeclaredFormats::of_matrix(const WeightSpec& spec) const {
    // Quantizers take only linear modules.
    if (spec.role == WeightRole::embedding || spec.role == WeightRole::router || spec.bare ||
        (is_fp8_method_ && is_never_fp8(spec))) {
        return plain_;
    }
    if (has_fp4_experts_ && is_fp8_method_ && spec.role == WeightRole::routed_expert) {
        return mxfp4;
    }

    const std::string tensor = spec.tensor_name();
    const std::string shorter = without_language_model(tensor);
    std::array<std::string_view, 2> names = {tensor, shorter};
    std::ranges::sort(names);
    const auto last = std::find_if(exceptions_.rbegin(), exceptions_.rend(), [&](auto& one) {
        return pattern_matches_any(one.first, names);
    });
    return last != exceptions_.rend() ? last->second : usual_;
}

}  // namespace halfbyte
