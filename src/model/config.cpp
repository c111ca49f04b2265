#include "model/config.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "checkpoint/quantization_config.h"
#include "model/arch/architectures.h"

namespace halfbyte {
namespace {

const Architecture* find_architecture(const ConfigReader& reader) {
    const std::string type = reader.text("model_type");
    std::string known;
    for (const Architecture* architecture : kArchitectures) {
        if (architecture->model_type == type) {
            return architecture;
        }
        known += fmt::format("{}{}", known.empty() ? "" : ", ", architecture->model_type);
    }
    const std::vector<std::string> classes = reader.texts("architectures");
    reader.invalid("model_type",
                   fmt::format("is {}{}, an unknown architecture; the supported ones are {}",
                               type.empty() ? "missing" : '"' + type + '"',
                               classes.empty() ? "" : " (" + classes.front() + ")", known));
    return nullptr;
}

bool is_type_of(const std::string& type, const LayerConfig& layer, const ModelConfig& config) {
    if (layer.attention == AttentionKind::delta_rule) {
        return type == "linear_attention";
    }
    if (layer.attention == AttentionKind::compressed && layer.pool > 0) {
        return is_among(type, {"compressed_sparse_attention", "heavily_compressed_attention"});
    }
    if (layer.window > 0) {
        return type == "sliding_attention";
    }
    return is_among(type, {"full_attention", "attention"}) ||
           (config.indexer && is_among(type, {"indexed_attention", "deepseek_sparse_attention"})) ||
           (type == "sliding_attention" && config.sliding_window >= config.max_positions);
}

/// A family may ignore the list, but must not contradict it.
void check_layer_types(const HfConfig& hf, const ModelConfig& config) {
    for (int index = 0; const std::string& type : hf.texts("layer_types")) {
        const bool is_past_end = index >= config.layer_count();
        if (!is_type_of(type, is_past_end ? config.mtp_layer : config.layers[index++], config)) {
            hf.unsupported("layer_types",
                           fmt::format("holds \"{}\", which is not supported", type));
        }
    }
}

ModelConfig read_as(const Architecture& architecture, const ConfigReader& reader) {
    const std::optional<ConfigReader> text = reader.section("text_config");
    const HfConfig hf{text.value_or(reader).with_defaults(architecture.defaults)};
    ModelConfig config;
    config.names = architecture.names;
    config.has_image_tower = reader.has("vision_config");
    config.model_type = architecture.model_type;
    config.vocab_size = hf.integer("vocab_size", 1, kMaxVocabulary);
    config.hidden_size = hf.width("hidden_size");
    config.heads = hf.integer("num_attention_heads", 1, kMaxHeads);
    config.norm_epsilon = hf.number("rms_norm_eps", 1e-30, 1);
    config.tied_embeddings = reader.flag("tie_word_embeddings", hf.flag("tie_word_embeddings"));
    config.layers.resize(hf.integer("num_hidden_layers", 1, kMaxLayers));

    architecture.read(hf, config);
    check_layer_types(hf, config);
    read_feed_forward(hf, config);
    return config;
}

}  // namespace

std::string_view TensorNames::of(std::string_view usual) const {
    const auto found = std::ranges::find(renamed, usual, &Renaming::first);
    return found != renamed.end() ? found->second : usual;
}

ModelConfig read_model_config(const std::filesystem::path& file) {
    CheckedModelConfig checked = check_model_config(file);
    if (!checked.problems.empty()) {
        throw Error(summarize_problems(checked.problems));
    }
    return std::move(*checked.config);
}

CheckedModelConfig check_model_config(const std::filesystem::path& file) {
    try {
        if (std::error_code ignored;
            !std::filesystem::exists(file, ignored) &&
            std::filesystem::exists(file.parent_path() / kQuantizeJournalFile, ignored)) {
            fail("{}: halfbyte quantize did not finish it; the same command carries on",
                 file.parent_path().string());
        }
        const ConfigReader reader(file);
        std::optional<ModelConfig> config;
        if (const Architecture* architecture = find_architecture(reader)) {
            config = read_as(*architecture, reader);
        }
        check_quantization_method(reader);
        return {reader.all_valid() ? std::move(config) : std::nullopt, reader.problems()};
    } catch (const Error& error) {
        return {std::nullopt, {error.what()}};
    }
}

}  // namespace halfbyte
