#include "model/weight_table.h"

#include <array>

#include "base/numbers.h"
#include "base/rounding.h"
#include "model/weights.h"

namespace halfbyte {
namespace {

struct ListingSource final : WeightSource {
    std::vector<WeightSpec> table;
    bool in_mtp_layer = false;

    template <class Handle>
    Handle list(const WeightSpec& spec) {
        table.push_back(spec);
        table.back().mtp = in_mtp_layer;
        return {};
    }

    const Matrix* matrix(const WeightSpec& spec) override { return list<const Matrix*>(spec); }
    Floats vector(const WeightSpec& spec) override { return list<Floats>(spec); }

    Ints choices(const WeightSpec& spec) override { return list<Ints>(spec); }
    Floats constant(const std::vector<float>& /*values*/) override { return {}; }

    std::vector<const Matrix*> pieces(const WeightSpec& spec, std::span<const Cut> cuts) override {
        return {cuts.size(), list<const Matrix*>(spec)};
    }

    AbsorbedWeights absorbed(const WeightSpec& spec, int /*heads*/, int /*key_rows*/) override {
        return list<AbsorbedWeights>(spec);
    }
};

}  // namespace

std::string_view name_of(WeightRole role) {
    constexpr std::array kNames = {
        "embeddings", "output head",    "attention",        "indexers",         "dense MLPs",
        "routers",    "routed experts", "shared experts",   "joint projection", "norms",
        "biases",     "gates",          "hyper-connections"};
    return kNames.at(static_cast<std::size_t>(role));
}

Weights collect_weights(const ModelConfig& config, WeightSource& source, const Shard& shard) {
    const int vocab = config.vocab_size;
    const int hidden = config.hidden_size;
    const Part part = shard.attention();
    const Cut tokens = cut_of(Cut::Axis::rows, round_up(vocab, kMxBlock * part.count), part);

    const Module root(config, source, shard, std::string(config.names.root));

    Weights weights;
    weights.embedding =
        source.matrix({root.path_of("embed_tokens"), WeightRole::embedding, vocab, hidden, tokens});
    for (int i = 0; i < config.layer_count(); ++i) {
        weights.layers.push_back(
            layer_weights(config, config.layers[i], layer_module(config, source, shard, i)));
    }
    weights.final_norm = final_norm_weights(config, root, "norm", config.streams.has_value());
    weights.output_head = config.tied_embeddings
                              ? weights.embedding
                              : source.matrix({std::string(config.names.output_head),
                                               WeightRole::output_head, vocab, hidden, tokens});

    weights.rope_frequencies = source.constant(config.rope.frequencies);
    if (config.compressed) {
        weights.pooling_frequencies = source.constant(config.compressed->pooling_rope.frequencies);
    }
    return weights;
}

const StoredTensor& find_array(const Checkpoint& checkpoint, const WeightSpec& spec) {
    return spec.choices > 0 ? checkpoint.integers_layout(spec.name, spec.array_shape())
                            : checkpoint.array_layout(spec.name, spec.array_shape());
}

std::vector<WeightSpec> weight_table(const ModelConfig& config, const Shard& shard) {
    ListingSource source;
    collect_weights(config, source, shard);
    source.in_mtp_layer = true;
    for (int layer = 0; layer < config.mtp_layers; ++layer) {
        collect_mtp_weights(config, layer, source, shard);
    }
    return std::move(source.table);
}

double share_read_per_token(const ModelConfig& config, const WeightSpec& spec) {
    if (spec.mtp) {
        return 0;
    }
    if (spec.role == WeightRole::embedding && !config.tied_embeddings) {
        return 1.0 / spec.rows;
    }
    if (spec.choices > 0) {
        return 1.0 / config.vocab_size;
    }
    if (spec.role == WeightRole::routed_expert ||
        (spec.role == WeightRole::bias && spec.name.find(".experts.") != std::string::npos)) {
        return static_cast<double>(config.moe->top_k) / config.moe->experts;
    }
    return 1;
}

}  // namespace halfbyte
