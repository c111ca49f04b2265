#include "toolkit/synth/synth.h"

#include "base/error.h"
#include "base/progress.h"
#include "base/system.h"
#include "model/config.h"
#include "model/weight_table.h"
#include "toolkit/synth/output_folder.h"
#include "toolkit/synth/random_tensor.h"
#include "toolkit/synth/side_files.h"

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

struct Contents {
    std::vector<RandomTensor> tensors;
    std::vector<TensorInfo> infos;
    std::vector<std::string> unquantized;  // the linear modules that are not MXFP4
};

Contents plan_contents(const ModelConfig& config, const SynthOptions& options) {
    Contents contents;
    for (const WeightSpec& spec : weight_table(config)) {
        const WeightFormat format = format_of(spec, options);
        for (const RandomTensor& tensor : plan_tensors(spec, format)) {
            contents.tensors.push_back(tensor);
            contents.infos.push_back(tensor.info);
        }
        if (spec.is_matrix() && spec.role != WeightRole::embedding &&
            format != WeightFormat::mxfp4) {
            contents.unquantized.push_back(spec.name);
        }
    }
    return contents;
}

}  // namespace

std::uint64_t write_synthetic_checkpoint(const SynthOptions& options,
                                         const std::filesystem::path& out) {
    check_options(options);
    OutputFolder folder(out);

    // The tensors follow from the config as the loader reads it, and its exclude list from them.
    const ModelConfig config =
        read_model_config(folder.write("config.json", config_json(options, {})));
    const Contents contents = plan_contents(config, options);
    folder.write("config.json", config_json(options, contents.unquantized));
    folder.write("generation_config.json", generation_config_json(options.vocab_size));
    folder.write("tokenizer.json", tokenizer_json(options.vocab_size));
    folder.write("tokenizer_config.json", tokenizer_config_json());

    // The weights come last, since the folder loads as soon as they have their names.
    SafetensorsWriter writer(out, contents.infos, options.max_shard_bytes);
    require_disk_space(out, writer.total_bytes());
    Progress progress("Writing weights", writer.total_bytes());
    for (const RandomTensor& tensor : contents.tensors) {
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
