#include "base/error.h"
#include "model/forward.h"

namespace halfbyte {
namespace {

/// Where the layer's own norms and projections lie.
std::string inputs_prefix(const ModelConfig& config, int index) {
    const std::string_view own = config.names.mtp_inputs;
    return own.empty() ? layer_prefix(config, index) : std::string(own);
}

/// Each stream is the projection of its earlier self, plus that of the embedding.
void project_into_streams(ForwardContext& pass, const MtpWeights& mtp) {
    static_assert(op::kMostStreams <= op::kMostParts);
    const Activations& x = pass.x;
    const int width = pass.config.hidden_size;

    op::Linears products;
    for (int stream = 0; stream < pass.config.streams->count; ++stream) {
        products.parts[stream] =
            pass.linear(x.joint.columns((1 + stream) * width, width), mtp.stream_projection,
                        x.streams.columns(stream * width, width));
    }
    pass.enqueue(products);
    pass.project(x.joint.columns(0, width), mtp.embedding_projection, x.summed_update);
    pass.enqueue(
        op::WriteStreams{.update = x.summed_update, .streams = pass.streams(), .adds = true});
}

void project_jointly(ForwardContext& pass, const MtpWeights& mtp) {
    const int inputs = mtp.joint_projection->columns;
    const int first = pass.collectives.shard().attention().index * inputs;
    pass.sum_in_group(pass.x.residual, [&](const Floats& part) {
        pass.project(pass.x.joint.columns(first, inputs), {mtp.joint_projection}, part);
    });
}

/// Makes the layer's input from the token's embedding and the state before it.
void join_inputs(ForwardContext& pass, const Weights& weights, const Floats& previous) {
    const ModelConfig& config = pass.config;
    const MtpWeights& mtp = *weights.mtp;
    const int width = config.hidden_size;
    const int states = previous.width / width;

    const Floats embedded = pass.x.joint.columns(0, width);
    pass.embed(weights.embedding, embedded);
    pass.finish_heads(
        {{{.values = embedded, .weight = mtp.embedding_norm, .epsilon = config.norm_epsilon},
          {.values = previous.split_heads(states),
           .weight = mtp.hidden_norm,
           .epsilon = config.norm_epsilon,
           .normed = pass.x.joint.columns(width, previous.width).split_heads(states)}}});

    if (config.mtp_layer.has_streams) {
        project_into_streams(pass, mtp);
    } else {
        project_jointly(pass, mtp);
    }
    pass.find_positions({&config.mtp_layer, 1}, weights.rope_frequencies,
                        weights.pooling_frequencies);
}

}  // namespace

MtpWeights collect_mtp_weights(const ModelConfig& config, int mtp_layer, WeightSource& source,
                               const Shard& shard) {
    const int index = config.layer_count() + mtp_layer;
    const int hidden = config.hidden_size;
    const bool has_streams = config.mtp_layer.has_streams;
    const Module own = Module(config, source, shard, inputs_prefix(config, index), index)
                           .as(WeightRole::mtp_projection);

    MtpWeights weights = {own.norm("enorm", hidden), own.norm("hnorm", hidden)};
    if (has_streams) {
        weights.embedding_projection = own.projection("e_proj", hidden, hidden);
        weights.stream_projection = own.projection("h_proj", hidden, hidden);
    } else {
        weights.joint_projection =
            own.partial("eh_proj", hidden, 2 * hidden, false, shard.attention()).matrix;
    }
    weights.layer =
        layer_weights(config, config.mtp_layer, layer_module(config, source, shard, index));
    weights.final_norm = final_norm_weights(config, own, "shared_head.norm", has_streams);
    return weights;
}

std::string first_mtp_tensor(const ModelConfig& config) {
    return fmt::format("{}{}.weight", inputs_prefix(config, config.layer_count()),
                       config.names.of("enorm"));
}

Floats mtp_states(const ModelOnDevice& model) {
    const Activations& x = model.activations;
    return model.config.mtp_layer.has_streams ? x.streams : x.normed;
}

void store_mtp_entries(const ModelOnDevice& model, const ForwardInputs& inputs,
                       const Floats& previous) {
    ForwardContext pass = model.start_pass(inputs);
    join_inputs(pass, model.weights, previous);
    prepare(pass, model.weights.mtp->layer, model.cache.mtp, {.query_rows = 0});
}

Floats forward_mtp(const ModelOnDevice& model, const ForwardInputs& inputs, const Floats& previous,
                   const Batch* selected_by) {
    const LayerWeights& layer = model.weights.mtp->layer;
    ForwardContext pass = model.start_pass(inputs);
    join_inputs(pass, model.weights, previous);

    prepare(pass, layer, model.cache.mtp, {inputs.batch.rows(), selected_by == nullptr});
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
