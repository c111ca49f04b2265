#include "toolkit/synth/slice.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "model/layers/layers.h"
#include "toolkit/synth/side_files.h"

namespace halfbyte {
namespace {

std::vector<int> chosen_layers(const ModelConfig& whole, const SynthOptions& options) {
    const auto first_moe = std::ranges::find_if(whole.layers, &LayerConfig::has_experts);
    const int dense =
        first_moe == whole.layers.end() ? 0 : static_cast<int>(first_moe - whole.layers.begin());

    std::vector<int> layers;
    for (int layer = 0; layer < whole.layer_count(); ++layer) {
        if (layer < options.dense_layers || layer >= dense) {
            layers.push_back(layer);
        }
    }
    if (options.layers.value_or(0) > std::ssize(layers)) {
        fail("the slice is to have {} layers, but the model has only {} for it", *options.layers,
             layers.size());
    }
    layers.resize(std::min<std::size_t>(layers.size(),
                                        options.layers.value_or(SynthOptions::kUsualSliceLayers)));
    return layers;
}

/// Lists say of each layer what the config's patterns said of it in the whole model.
void cut_layers(const ModelConfig& whole, const std::vector<int>& origins, Json& text) {
    const auto list = [&](const char* key, const auto& value_of) {
        Json values = Json::array();
        for (const int origin : origins) {
            values.push_back(value_of(origin));
        }
        text[key] = std::move(values);
    };
    const auto is_delta = [&](int origin) {
        return whole.layers[origin].attention == AttentionKind::delta_rule;
    };

    text["num_hidden_layers"] = origins.size();
    for (const char* key : {"layer_types", "mlp_layer_types", "compress_ratios"}) {
        if (const Json all = text.value(key, Json());
            all.is_array() && std::ssize(all) >= whole.layer_count()) {
            list(key, [&](int origin) { return all[origin]; });
        }
    }
    if (whole.delta) {
        list("layer_types",
             [&](int origin) { return is_delta(origin) ? "linear_attention" : "full_attention"; });
    }
    if (const auto section = text.find("linear_attn_config");
        section != text.end() && section->is_object()) {
        section->erase("kda_layers");
        section->erase("full_attn_layers");
    }
    if (whole.latent) {
        list("mlp_layer_types",
             [&](int origin) { return whole.layers[origin].has_experts ? "sparse" : "dense"; });
        text["first_k_dense_replace"] = std::ranges::count_if(
            origins, [&](int origin) { return !whole.layers[origin].has_experts; });
    }
    if (whole.latent && whole.indexer) {
        // The first layer that selects keys has none to share.
        const auto first = std::ranges::find_if_not(origins, is_delta);
        list("indexer_types", [&](int origin) {
            const bool shares = !is_delta(origin) && !whole.layers[origin].has_indexer;
            return shares && origin != *first ? "shared" : "full";
        });
        text.erase("index_topk_pattern");
    }
}

/// Sets the spellings of a setting that the config has, or else the first.
void set_any(Json& text, std::initializer_list<const char*> keys, int value) {
    const auto has = [&](const char* key) { return text.contains(key); };
    const bool has_none = std::ranges::none_of(keys, has);
    for (const char* key : keys) {
        if (has(key) || (has_none && key == *keys.begin())) {
            text[key] = value;
        }
    }
}

void cut_sizes(const ModelConfig& whole, const SynthOptions& options, Json& text) {
    text["vocab_size"] = options.vocab_size;
    if (whole.moe) {
        const int experts = std::min(options.experts, whole.moe->experts);
        set_any(text, {"num_experts", "num_local_experts", "n_routed_experts"}, experts);
        text["num_experts_per_tok"] = std::min(whole.moe->top_k, experts);
    }
    if (options.mtp && whole.mtp_layers == 0) {
        fail("the model has no MTP layer to put in the slice");
    }
    if (whole.mtp_layers > 0) {
        set_any(text, {"num_nextn_predict_layers", "num_mtp_layers", "mtp_num_hidden_layers"},
                options.mtp ? 1 : 0);
    }
}

/// For what may stand at the top of a config, in its text_config, or in both.
void adapt_section(int vocab_size, std::span<const std::string> unquantized, Json& section) {
    for (const char* key : {"vision_config", "auto_map", "bos_token_id", "torch_dtype"}) {
        section.erase(key);
    }
    const std::vector<TokenId> stops = stop_tokens(vocab_size);
    section.update(
        {{"dtype", "bfloat16"}, {"eos_token_id", stops}, {"pad_token_id", stops.front()}});

    const auto quantization = section.find("quantization_config");
    for (const char* key : {"exclude", "ignore", "modules_to_not_convert", "ignored_layers"}) {
        if (quantization != section.end() && quantization->contains(key)) {
            (*quantization)[key] = std::vector(unquantized.begin(), unquantized.end());
        }
    }
}

}  // namespace

ModelSlice::ModelSlice(const std::filesystem::path& file, const SynthOptions& options)
    : whole_(read_model_config(file)),
      formats_(file),
      whole_text_(read_json_file(file).dump()),
      options_(options),
      origins_(chosen_layers(whole_, options)) {}

std::string ModelSlice::config_json(std::span<const std::string> unquantized) const {
    Json config = Json::parse(whole_text_);
    adapt_section(options_.vocab_size, unquantized, config);

    Json& text = config.value("text_config", Json()).empty() ? config : config["text_config"];
    adapt_section(options_.vocab_size, unquantized, text);
    cut_layers(whole_, origins_, text);
    cut_sizes(whole_, options_, text);
    return config.dump(2) + "\n";
}

std::vector<WeightFormat> ModelSlice::formats_of(const ModelConfig& slice,
                                                 std::vector<WeightSpec> table) const {
    for (WeightSpec& spec : table) {
        if (spec.layer == kNoLayer) {
            continue;
        }
        const int origin = spec.mtp ? whole_.layer_count() : origins_[spec.layer];
        if (const std::string prefix = layer_prefix(slice, spec.layer);
            spec.name.starts_with(prefix)) {
            spec.name.replace(0, prefix.size(), layer_prefix(whole_, origin));
        }
    }
    return formats_.of(table);
}

}  // namespace halfbyte
