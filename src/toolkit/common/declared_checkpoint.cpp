#include "toolkit/common/declared_checkpoint.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <map>

#include "base/error.h"
#include "base/numbers.h"
#include "base/strings.h"
#include "checkpoint/exclude_patterns.h"
#include "model/weight_table.h"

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

class DeclaredFormats {
public:
    explicit DeclaredFormats(const std::filesystem::path& file) {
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

    WeightFormat of(const WeightSpec& spec) const {
        // FP8 checkpoints often leave these out of their list, and never quantize them.
        const bool kept_in_fp8 = spec.role == WeightRole::output_head ||
                                 spec.role == WeightRole::mtp_projection ||
                                 spec.name.ends_with(".weights_proj");
        if (spec.role == WeightRole::embedding || spec.role == WeightRole::router ||
            (is_fp8_method_ && kept_in_fp8)) {
            return plain_;
        }
        if (has_fp4_experts_ && is_fp8_method_ && spec.role == WeightRole::routed_expert) {
            return mxfp4;
        }

        const std::string tensor = spec.tensor_name();
        const std::array<std::string_view, 1> names = {tensor};
        const auto last = std::find_if(exceptions_.rbegin(), exceptions_.rend(), [&](auto& one) {
            return pattern_matches_any(one.first, names);
        });
        return last != exceptions_.rend() ? last->second : usual_;
    }

private:
    void read_formats(const ConfigReader& section) {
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

    WeightFormat plain_;
    WeightFormat usual_;
    bool is_fp8_method_ = false;
    bool has_fp4_experts_ = false;  // DeepSeek-V4 says so outside quantization_config
    std::vector<std::pair<std::string, WeightFormat>> exceptions_;  // the last that matches holds
};

/// The tensors from which the loader would recognise this format.
std::vector<TensorInfo> tensors_of(const WeightSpec& spec, WeightFormat format) {
    const std::string weight = spec.tensor_name();
    const TensorInfo codes = {weight, "U8", {spec.rows, spec.columns / 2}};
    switch (format) {
        case fp8:
            return {{weight, "F8_E4M3", {spec.rows, spec.columns}}, {weight + "_scale", "F32"}};
        case mxfp4:
            return {codes, {weight + "_scale", "U8", {spec.rows, spec.columns / kMxBlock}}};
        case nvfp4:
            return {codes,
                    {weight + "_scale", "F8_E4M3", {spec.rows, spec.columns / kNvBlock}},
                    {weight + "_scale_2", "F32"}};
        case int4:
            return {{weight + "_packed", "I32", {spec.rows, spec.columns / 8}},
                    {weight + "_scale", "BF16", {spec.rows, spec.columns / kMxBlock}}};
        default:
            return {{weight, std::string(name_of(format)), {spec.rows, spec.columns}}};
    }
}

/// It has no name, and takes no memory.
std::shared_ptr<const WeightsFile> file_of_zeros() {
    constexpr off_t kBytes = off_t{1} << 30;
    const int descriptor = memfd_create("zeros", MFD_CLOEXEC);
    if (descriptor < 0 || ftruncate(descriptor, kBytes) != 0) {
        fail("cannot make a file in memory: {}", std::strerror(errno));
    }
    auto file = std::make_shared<const WeightsFile>(fmt::format("/proc/self/fd/{}", descriptor));
    close(descriptor);
    return file;
}

}  // namespace

Checkpoint declared_checkpoint(const std::filesystem::path& config_file,
                               const ModelConfig& config) {
    const DeclaredFormats formats(config_file);
    const std::shared_ptr<const WeightsFile> zeros = file_of_zeros();

    FolderContents contents;
    const auto add = [&](const TensorInfo& info) {
        contents.tensors.push_back({info, zeros, 0, *info.implied_bytes()});
    };

    // Matching each of 60,000 experts' matrices would take seconds, so a layer's first stands in.
    std::map<std::string, WeightFormat> first_expert;
    for (const WeightSpec& spec : weight_table(config)) {
        if (!spec.is_matrix()) {
            add({spec.name, "BF16", {spec.rows}});
            continue;
        }
        WeightFormat& format = first_expert[spec.name.substr(spec.name.rfind('.') + 1)];
        if (spec.role != WeightRole::routed_expert ||
            spec.name.find(".experts.0.") != std::string::npos) {
            format = formats.of(spec);
        }
        std::ranges::for_each(tensors_of(spec, format), add);
    }
    std::ranges::sort(contents.tensors, {}, &StoredTensor::name);
    return {config_file, std::move(contents)};
}

}  // namespace halfbyte
