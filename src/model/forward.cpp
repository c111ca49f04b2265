#include "model/forward.h"

namespace halfbyte {

Floats forward(const ModelOnDevice& model, const ForwardInputs& inputs,
               std::span<const int> needed_rows) {
    const Weights& weights = model.weights;
    const Batch& batch = inputs.batch;
    ForwardContext pass = model.start_pass(inputs);
    pass.embed(weights.embedding, pass.x.residual);
    if (pass.x.streams) {
        pass.enqueue(op::WriteStreams{.update = pass.x.residual, .streams = pass.streams()});
    }
    pass.find_positions(model.config.layers, weights.rope_frequencies, weights.pooling_frequencies);

    for (const LayerWeights& layer : weights.layers) {
        const LayerCache& cache = model.cache.layers[layer.index];
        const bool drops_rows = &layer == &weights.layers.back() && !needed_rows.empty();
        const int group = pass.collectives.shard().attention_group();
        prepare(pass, layer, cache, {drops_rows ? needed_rows[group] : batch.rows()});

        if (drops_rows) {
            pass.keep_first_rows(needed_rows);
        }
        if (pass.x.all_normed.rows == 0) {
            return pass.x.normed;
        }

        attend(pass, layer, cache);
        feed_forward(pass, layer.feed_forward, layer.index);
    }

    pass.add_and_norm(weights.final_norm);
    return pass.x.normed;
}

void forward_to_mlps(const ModelOnDevice& model, const ForwardInputs& inputs) {
    const LayerWeights& layer = model.weights.layers.front();
    const LayerCache& cache = model.cache.layers.front();
    ForwardContext pass = model.start_pass(inputs);
    if (pass.x.streams) {
        const Floats mixing = layer.index > 0 ? pass.x.mixing : Floats{};
        pass.enqueue(op::WriteStreams{pass.x.residual, mixing, pass.streams()});
    }
    pass.find_positions(model.config.layers, model.weights.rope_frequencies,
                        model.weights.pooling_frequencies);

    prepare(pass, layer, cache, {inputs.batch.rows()});
    attend(pass, layer, cache);
    route(pass, layer.feed_forward, layer.index);
}

}  // namespace halfbyte
