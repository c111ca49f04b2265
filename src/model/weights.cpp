#include "model/weights.h"

#include "base/numbers.h"

namespace halfbyte {

Weights collect_weights(const ModelConfig& config, WeightSource& source, const Shard& shard) {
    const int vocab = config.vocab_size;
    const int hidden = config.hidden_size;
    const Part part = shard.attention();
    const Cut tokens = cut_of(Cut::Axis::rows, round_up(vocab, kMxBlock * part.count), part);

    Weights weights;
    weights.embedding =
        source.matrix({"model.embed_tokens", WeightRole::embedding, vocab, hidden, tokens});
    for (int i = 0; i < config.layer_count(); ++i) {
        weights.layers.push_back(
            layer_weights(config, config.layers[i], i, layer_module(source, shard, i)));
    }
    weights.final_norm = source.vector({.name = "model.norm.weight",
                                        .role = WeightRole::norm,
                                        .rows = hidden,
                                        .factor = config.multipliers.logits});
    weights.output_head =
        config.tied_embeddings
            ? weights.embedding
            : source.matrix({"lm_head", WeightRole::output_head, vocab, hidden, tokens});
    return weights;
}

}  // namespace halfbyte
