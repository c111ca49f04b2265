#include "model/forward.h"

namespace halfbyte {
namespace {

/// Makes the layer's input from the token's embedding and the state before it.
void join_inputs(ForwardContext& pass, const Weights& weights, const Ints& tokens,
                 const Floats& previous) {
    const MtpWeights& mtp = *weights.mtp;
    const int width = pass.config.hidden_size;
    const float epsilon = pass.config.norm_epsilon;
    const Floats& joint = pass.x.joint;

    const Floats embedded = joint.columns(0, width);
    pass.embed(weights.embedding, tokens, embedded);
    pass.finish_heads({{{.values = embedded, .weight = mtp.embedding_norm, .epsilon = epsilon},
                        {.values = previous,
                         .weight = mtp.hidden_norm,
                         .epsilon = epsilon,
                         .normed = joint.columns(width, width)}}});

    const int inputs = mtp.joint_projection->columns;
    const Floats own = joint.columns(pass.collectives.shard().attention().index * inputs, inputs);
    pass.sum_in_group(pass.x.residual,
                      [&](const Floats& part) { pass.project(own, {mtp.joint_projection}, part); });
    pass.find_angles(weights.rope_frequencies);
}

}  // namespace

MtpWeights collect_mtp_weights(const ModelConfig& config, int mtp_layer, WeightSource& source,
                               const Shard& shard) {
    const int index = config.layer_count() + mtp_layer;
    const Module module = layer_module(source, shard, index);
    const LayerConfig layer = {.has_indexer = config.indexer.has_value(),
                               .has_experts = config.moe.has_value()};
    const int hidden = config.hidden_size;
    return {
        .embedding_norm = module.norm("enorm", hidden),
        .hidden_norm = module.norm("hnorm", hidden),
        .joint_projection =
            module.partial("eh_proj", hidden, 2 * hidden, false, shard.attention()).matrix,
        .layer = layer_weights(config, layer, index, module),
        .final_norm = module.norm("shared_head.norm", hidden),
    };
}

void store_mtp_entries(const ModelOnDevice& model, const Batch& batch, const Ints& tokens,
                       const Floats& previous) {
    ForwardContext pass = model.start_pass(batch);
    join_inputs(pass, model.weights, tokens, previous);
    prepare(pass, model.weights.mtp->layer, model.cache.mtp, {.query_rows = 0});
}

Floats forward_mtp(const ModelOnDevice& model, const Batch& batch, const Ints& tokens,
                   const Floats& previous, const GroupRows& groups, const Batch* selected_by) {
    const LayerWeights& layer = model.weights.mtp->layer;
    ForwardContext pass = model.start_pass(batch, groups);
    join_inputs(pass, model.weights, tokens, previous);

    prepare(pass, layer, model.cache.mtp, {batch.rows(), selected_by == nullptr});
    if (selected_by == nullptr) {
        attend(pass, layer, model.cache.mtp);
    } else {
        attend(pass, std::get<LatentWeights>(layer.attention), model.cache.mtp, selected_by);
    }
    feed_forward(pass, layer.feed_forward, layer.index);

    pass.add_and_norm(model.weights.mtp->final_norm);
    return pass.x.normed;
}

}  // namespace halfbyte
