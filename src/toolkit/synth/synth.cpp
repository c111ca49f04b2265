#include "toolkit/synth/synth.h"

#include <algorithm>

#include "base/error.h"
#include "base/progress.h"
#include "base/system.h"
#include "model/config.h"
#include "model/weight_table.h"
#include "toolkit/synth/output_folder.h"
#include "toolkit/synth/presets.h"
#include "toolkit/synth/side_files.h"
#include "toolkit/synth/slice.h"
#include "toolkit/synth/storage.h"

namespace halfbyte {
namespace {

void check_range(std::string_view what, int value, int min, int max) {
    if (value < min || value > max) {
        fail("{} must be from {} to {}, not {}", what, min, max, value);
    }
}

/// The widths are left to the reader of config.json.
void check_options(const SynthOptions& options) {
    check_range("the number of dense layers", options.dense_layers, 0, SynthOptions::kMaxLayers);
    check_range("the number of MoE layers", options.moe_layers, 0, SynthOptions::kMaxLayers);
    check_range("the number of dense and MoE layers together",
                options.dense_layers + options.moe_layers, 1, SynthOptions::kMaxLayers);
    check_range("the number of experts", options.experts, 1, SynthOptions::kMaxExperts);
    check_range("the vocabulary size", options.vocab_size, smallest_vocab_size(),
                SynthOptions::kMaxVocabSize);
    if (options.attention_format != WeightFormat::mxfp4 &&
        options.attention_format != WeightFormat::bf16) {
        fail("attention must be MXFP4 or BF16, not {}", name_of(options.attention_format));
    }

    check_range("the number of layers", options.layers.value_or(1), 1, SynthOptions::kMaxLayers);
    if (options.like.empty() && options.layers) {
        fail("--layers goes with --like; without that, give --dense-layers and --moe-layers");
    }
    const SynthOptions usual;
    if (!options.like.empty() &&
        (options.moe_layers != usual.moe_layers || options.widths.hidden != usual.widths.hidden ||
         options.attention_format != usual.attention_format)) {
        fail(
            "--like takes --layers, and has no use for --moe-layers, --widths or "
            "--attention-dtype");
    }
}

WeightFormat format_of(const WeightSpec& spec, const SynthOptions& options) {
    if (spec.mtp || spec.role == WeightRole::embedding || spec.role == WeightRole::router ||
        spec.name.ends_with(".weights_proj")) {
        return WeightFormat::bf16;
    }
    const bool in_attention =
        spec.role == WeightRole::attention || spec.role == WeightRole::indexer;
    return in_attention ? options.attention_format : WeightFormat::mxfp4;
}

/// A preset is written into the folder, where the slice's config then replaces it.
std::filesystem::path config_to_slice(const std::string& like, OutputFolder& folder) {
    std::string names;
    for (const SynthPreset& preset : synth_presets()) {
        if (preset.name == like) {
            return folder.write("config.json", preset.config);
        }
        names += fmt::format("{}{}", names.empty() ? "" : ", ", preset.name);
    }
    std::error_code ignored;
    if (!std::filesystem::exists(like, ignored)) {
        fail("--like {} is no file or folder, and none of {}", like, names);
    }
    const std::filesystem::path path = like;
    return std::filesystem::is_directory(path, ignored) ? path / "config.json" : path;
}

/// Writes config.json. The tensors follow from it as the loader reads it, and its exclude list from
/// them.
std::vector<RandomTensor> plan_checkpoint(const SynthOptions& options, OutputFolder& folder) {
    std::optional<ModelSlice> slice;
    if (!options.like.empty()) {
        slice.emplace(config_to_slice(options.like, folder), options);
    }
    const auto write_config = [&](std::span<const std::string> unquantized) {
        return folder.write("config.json", slice ? slice->config_json(unquantized)
                                                 : config_json(options, unquantized));
    };

    const ModelConfig config = read_model_config(write_config({}));
    const std::vector<WeightSpec> table = weight_table(config);
    std::vector<WeightFormat> formats(table.size());
    if (slice) {
        formats = slice->formats_of(config, table);
    } else {
        std::ranges::transform(table, formats.begin(),
                               [&](const WeightSpec& spec) { return format_of(spec, options); });
    }

    std::vector<std::string> unquantized;
    for (std::size_t i = 0; i < table.size(); ++i) {
        const WeightSpec& spec = table[i];
        if (spec.is_matrix() && spec.role != WeightRole::embedding &&
            formats[i] <= WeightFormat::bf16) {
            unquantized.push_back(spec.name);
        }
    }
    const ConfigReader written(write_config(unquantized));
    return plan_tensors(config, table, formats, read_quantization_config(written));
}

}  // namespace

std::uint64_t write_synthetic_checkpoint(const SynthOptions& options,
                                         const std::filesystem::path& out) {
    check_options(options);
    OutputFolder folder(out);

    const std::vector<RandomTensor> tensors = plan_checkpoint(options, folder);
    folder.write("generation_config.json", generation_config_json(options.vocab_size));
    folder.write("tokenizer.json", tokenizer_json(options.vocab_size));
    folder.write("tokenizer_config.json", tokenizer_config_json());

    // The weights come last, since the folder loads as soon as they have their names.
    std::vector<TensorInfo> infos(tensors.size());
    std::ranges::transform(tensors, infos.begin(), &RandomTensor::info);
    SafetensorsWriter writer(out, infos, options.max_shard_bytes);
    require_disk_space(out, writer.total_bytes());
    Progress progress("Writing weights", writer.total_bytes());
    for (const RandomTensor& tensor : tensors) {
        draw_tensor(tensor, options.seed, [&](std::span<const std::uint8_t> bytes) {
            if (options.should_stop && options.should_stop()) {
                fail("interrupted; nothing is kept");
            }
            writer.write(bytes);
            progress.add(bytes.size());
        });
    }
    writer.finish();
    folder.keep();
    return writer.total_bytes();
}

}  // namespace halfbyte
