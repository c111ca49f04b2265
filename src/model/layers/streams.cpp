// The weights of hyper-connections. Their ops are part of `ForwardContext::add_and_norm`.

#include "base/error.h"
#include "model/layers/layers.h"

namespace halfbyte {
namespace {

NormWeights::Streams stream_weights(const ModelConfig& config, const Module& module,
                                    std::string_view name, int logits, int kinds) {
    const Module mixing = module.as(WeightRole::stream_mixing);
    const int width = config.streams->count * config.hidden_size;
    return {.projection = mixing.array(fmt::format("{}_fn", name), {logits, width}),
            .scales = mixing.vector(fmt::format("{}_scale", name), kinds),
            .offsets = mixing.vector(fmt::format("{}_base", name), logits)};
}

}  // namespace

void read_streams(const HfConfig& hf, ModelConfig& config, bool learned_end) {
    config.streams = {.count = hf.integer("hc_mult", 1, op::kMostStreams),
                      .rounds = hf.integer("hc_sinkhorn_iters", 1, 1000),
                      .epsilon = static_cast<float>(hf.number("hc_eps", 0, 1)),
                      .learned_end = learned_end};
    for (LayerConfig& layer : config.layers) {
        layer.has_streams = true;
    }
}

NormWeights layer_norm_weights(const ModelConfig& config, const LayerConfig& layer,
                               const Module& module, std::string_view norm,
                               std::string_view streams) {
    NormWeights weights = {module.norm(norm, config.hidden_size)};
    if (layer.has_streams) {
        const int count = config.streams->count;
        weights.streams =
            stream_weights(config, module, streams, count + op::mixing_width(count), 3);
    }
    return weights;
}

NormWeights final_norm_weights(const ModelConfig& config, const Module& module,
                               std::string_view norm, bool has_streams) {
    NormWeights weights = {module.norm(norm, config.hidden_size, config.multipliers.logits)};
    if (has_streams) {
        weights.streams = config.streams->learned_end
                              ? stream_weights(config, module, "hc_head", config.streams->count, 1)
                              : NormWeights::Streams{};
    }
    return weights;
}

}  // namespace halfbyte
