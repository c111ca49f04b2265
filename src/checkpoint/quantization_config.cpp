#include "checkpoint/quantization_config.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "base/strings.h"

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

/// From a name such as "fp8_e4m3" or "NVFP4".
void add_named_format(const std::string& name, std::set<std::string>& formats) {
    for (const char* format : {"FP4", "FP6", "FP8", "INT4", "INT8"}) {
        if (ascii_lower_case(name).find(ascii_lower_case(format)) != std::string::npos) {
            formats.insert(format);
        }
    }
}

/// Of one of Quark's layer configs, or of a group of compressed-tensors or ModelOpt.
void add_input_format(const std::optional<ConfigReader>& layer, std::set<std::string>& formats) {
    if (!layer) {
        return;
    }
    if (const std::optional<ConfigReader> input = layer->section("input_tensors")) {
        add_named_format(input->text("dtype"), formats);
    } else if (layer->has("input_tensors")) {
        formats.insert("FP4");  // Quark gives NVFP4 as a list, for its two levels of scales
    }
    if (const std::optional<ConfigReader> input = layer->section("input_activations")) {
        formats.insert(fmt::format("{}{}", input->text("type") == "int" ? "INT" : "FP",
                                   input->integer("num_bits", 1, 32, 8)));
    }
}

/// Of a group of compressed-tensors that is packed into words.
void check_packed_integers(const ConfigReader& weights) {
    const auto refuse = [&](const char* key, std::string_view value) {
        weights.unsupported(key, fmt::format("is {}, but {}", value, kSupportedIntegers));
    };
    if (const int bits = weights.integer("num_bits", 1, 64, 4); bits != 4) {
        refuse("num_bits", std::to_string(bits));
    }
    if (!weights.flag("symmetric", true)) {
        refuse("symmetric", "false");
    }
    if (const std::string strategy = weights.text("strategy", "group"); strategy != "group") {
        refuse("strategy", fmt::format("\"{}\"", strategy));
    } else if (const int size = weights.integer("group_size", -1, kMaxBlock, kMxBlock);
               size != kMxBlock) {
        refuse("group_size", std::to_string(size));
    }
    // Its other values only order the quantizer's work, and leave the columns where they were.
    for (const std::string& order : weights.texts_among("actorder")) {
        if (is_among(order, {"group", "dynamic"})) {
            refuse("actorder", fmt::format("\"{}\"", order));
        }
    }
}

void check_compressed_tensors(const ConfigReader& section) {
    if (section.section("transform_config")) {
        section.unsupported("transform_config", "is set, but rotations are not supported");
    }
    const std::optional<ConfigReader> groups = section.section("config_groups");
    if (!groups) {
        return;
    }
    for (const std::string& name : groups->keys()) {
        const std::optional<ConfigReader> group = groups->section(name);
        const std::optional<ConfigReader> weights = group ? group->section("weights") : group;
        if (weights && group->text("format", section.text("format")) == "pack-quantized") {
            check_packed_integers(*weights);
        }
    }
}

/// From one of ModelOpt's names, such as "NVFP4".
void add_algorithm(const ConfigReader& section, std::set<std::string>& formats) {
    if (const std::string algorithm = section.text("quant_algo"); !algorithm.starts_with("W4A16")) {
        add_named_format(algorithm, formats);
    }
}

}  // namespace

std::optional<ConfigReader> quantization_section(const ConfigReader& config) {
    if (std::optional<ConfigReader> section = config.section("quantization_config")) {
        return section;
    }
    const std::optional<ConfigReader> text = config.section("text_config");
    return text ? text->section("quantization_config") : std::nullopt;
}

QuantizationConfig read_quantization_config(const ConfigReader& config) {
    QuantizationConfig quantization;
    quantization.interleaves_experts =
        config.texts_among("model_type") == std::vector<std::string>{"gpt_oss"};
    const std::optional<ConfigReader> section = quantization_section(config);
    if (!section) {
        return quantization;
    }
    read_block_size(*section, "weight_block_size", quantization);
    quantization.declares_fnuz = declares_fnuz(*section);
    // These lists decide nothing, so not even a malformed one may stop a load.
    for (const char* key : {"exclude", "ignore", "modules_to_not_convert", "ignored_layers"}) {
        std::ranges::move(section->texts_among(key),
                          std::back_inserter(quantization.exclude_patterns));
    }
    return quantization;
}

std::set<std::string> asked_activations(const ConfigReader& config) {
    std::set<std::string> formats;
    const std::optional<ConfigReader> section = quantization_section(config);
    if (!section) {
        return formats;
    }

    // ModelOpt's mixed precision. Its config_groups list FP4 inputs even for W4A16.
    if (const std::optional<ConfigReader> layers = section->section("quantized_layers")) {
        for (const std::string& name : layers->keys()) {
            if (const std::optional<ConfigReader> layer = layers->section(name)) {
                add_algorithm(*layer, formats);
            }
        }
        return formats;
    }

    add_input_format(section->section("global_quant_config"), formats);
    for (const char* key : {"layer_quant_config", "layer_type_quant_config", "config_groups"}) {
        if (const std::optional<ConfigReader> layers = section->section(key)) {
            for (const std::string& name : layers->keys()) {
                add_input_format(layers->section(name), formats);
            }
        }
    }
    if (section->text("quant_method") == "fp8") {
        formats.insert("FP8");
    }
    if (!section->has("config_groups")) {
        add_algorithm(*section, formats);
    }
    return formats;
}

void check_quantization_method(const ConfigReader& config) {
    const std::optional<ConfigReader> section = quantization_section(config);
    if (!section) {
        return;
    }
    // A method that is not named here is judged by its tensors.
    const std::string method = section->text("quant_method");
    if (is_among(method, {"aqlm", "auto-round", "awq", "bitnet", "bitsandbytes", "exl2", "exl3",
                          "gptq", "hqq"})) {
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
        check_compressed_tensors(*section);
    }
}

}  // namespace halfbyte
