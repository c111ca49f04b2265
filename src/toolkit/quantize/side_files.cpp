#include "toolkit/quantize/side_files.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iterator>
#include <set>

#include "base/error.h"
#include "checkpoint/encode/encoders.h"
#include "checkpoint/file_names.h"
#include "checkpoint/quark_config.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

void carry_over(const fs::path& input, const fs::path& subfolder, std::vector<SideFile>& files) {
    std::error_code absent;
    for (const fs::directory_entry& entry : fs::directory_iterator(input / subfolder, absent)) {
        if (entry.is_directory() || !is_side_file(subfolder / entry.path().filename())) {
            continue;
        }
        std::ifstream file(entry.path(), std::ios::binary);
        if (!file) {
            fail("{}: cannot be read: {}", entry.path().string(), std::strerror(errno));
        }
        files.push_back(
            {subfolder / entry.path().filename(), {std::istreambuf_iterator(file), {}}});
    }
}

/// Full names, as Quark exports them: the one form that every engine reads alike.
std::vector<std::string> unquantized_modules(const QuantizationPlan& plan) {
    std::set<std::string> modules;
    for (const PlannedMatrix& matrix : plan.matrices) {
        if (!is_quantized(matrix.shape.format) && matrix.spec.role != WeightRole::embedding) {
            modules.insert(plan.stored_name(matrix.spec.name));
        }
    }
    for (const PlannedMatrix& matrix : plan.widened_extras) {
        modules.insert(matrix.spec.name);
    }

    // Engines hold some convolutions as linear layers, so the makers' lists name those too.
    const auto add_copied = [&](const std::string& tensor, const TensorShape& shape) {
        if (shape.size() >= 2 && tensor.ends_with(".weight") &&
            !tensor.ends_with("embed_tokens.weight")) {
            modules.insert(tensor.substr(0, tensor.rfind('.')));
        }
    };
    for (const WeightSpec& spec : plan.vectors) {
        add_copied(spec.name, spec.array_shape());
    }
    for (const StoredTensor& extra : plan.extras) {
        if (plain_format(extra)) {
            add_copied(extra.name, extra.shape);
        }
    }
    if (plan.config.tied_embeddings) {
        modules.emplace(plan.config.names.output_head);
    }
    return {modules.begin(), modules.end()};
}

/// A layer whose experts are all FP8 gets one glob, which also matches an engine's fused module.
std::vector<std::string> fp8_patterns(const QuantizationPlan& plan) {
    const auto glob_of = [](const std::string& module) {
        return module.substr(0, module.find(".experts.")) + ".experts*";
    };
    std::set<std::string> unfit_globs;
    for (const PlannedMatrix& matrix : plan.matrices) {
        if (matrix.spec.role == WeightRole::routed_expert &&
            matrix.shape.format != WeightFormat::fp8) {
            unfit_globs.insert(glob_of(matrix.spec.name));
        }
    }
    std::set<std::string> patterns;
    for (const PlannedMatrix& matrix : plan.matrices) {
        if (matrix.shape.format == WeightFormat::fp8) {
            const std::string& name = matrix.spec.name;
            const bool fits = matrix.spec.role == WeightRole::routed_expert &&
                              !unfit_globs.contains(glob_of(name));
            patterns.insert(fits ? glob_of(name) : name);
        }
    }
    return {patterns.begin(), patterns.end()};
}

/// As in DeepSeek's and Z.ai's own FP8 checkpoints.
Json fp8_config(const std::vector<std::string>& excluded) {
    return {{"quant_method", "fp8"},
            {"fmt", "e4m3"},
            {"activation_scheme", "dynamic"},
            {"weight_block_size", {kFp8Block, kFp8Block}},
            {"modules_to_not_convert", excluded}};
}

/// DeepSeek-V4's config states its experts' format a second time.
void restate_expert_format(const QuantizationPlan& plan, Json& config) {
    const auto any_is = [&](WeightFormat format) {
        return std::ranges::any_of(plan.matrices, [&](const PlannedMatrix& matrix) {
            return matrix.spec.role == WeightRole::routed_expert && matrix.shape.format == format;
        });
    };
    if (any_is(WeightFormat::mxfp4)) {
        config["expert_dtype"] = "fp4";
    } else if (any_is(WeightFormat::fp8)) {
        config["expert_dtype"] = "fp8";
    } else {
        config.erase("expert_dtype");
    }
}

std::string config_text(const fs::path& input, const QuantizationPlan& plan) {
    const std::vector<std::string> excluded = unquantized_modules(plan);

    Json config = read_json_file(input / "config.json");
    if (const auto text = config.find("text_config"); text != config.end() && text->is_object()) {
        text->erase("quantization_config");
    }
    if (config.contains("expert_dtype")) {
        restate_expert_format(plan, config);
    }
    config["quantization_config"] =
        plan.has_mxfp4() ? quark_config(WeightFormat::mxfp4, excluded, fp8_patterns(plan))
                         : fp8_config(excluded);
    return config.dump(2) + "\n";
}

}  // namespace

std::vector<SideFile> side_files(const fs::path& input, const QuantizationPlan& plan) {
    std::vector<SideFile> files;
    carry_over(input, "", files);
    carry_over(input, "additional_chat_templates", files);
    files.push_back({"config.json", config_text(input, plan)});
    return files;
}

}  // namespace halfbyte
