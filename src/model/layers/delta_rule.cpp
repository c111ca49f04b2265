#include <array>

#include "model/layers/layers.h"

namespace halfbyte {
namespace {

Floats convolution_taps(const Module& module, std::string_view name, int channels, int taps) {
    WeightSpec spec =
        module.child(name, WeightRole::gate).array_spec("weight", {channels, 1, taps});
    spec.transposed = true;
    return module.source().vector(spec);
}

/// Weights that are only listed have no columns.
Floats some_taps(const Floats& taps, const Cut& cut) {
    return taps && cut.axis != Cut::Axis::none ? taps.columns(cut.first, cut.count) : taps;
}

/// One matrix and one convolution hold all the queries, then the keys, and then the values.
DeltaWeights gated_delta_net_weights(const ModelConfig& config, const Module& module) {
    const DeltaConfig& delta = *config.delta;
    const int hidden = config.hidden_size;
    const Part heads = module.shard().attention();
    const int channels = 2 * delta.all_keys() + delta.all_values();
    const auto own = [&](int first, int count) {
        return Cut{Cut::Axis::rows, first + count / heads.count * heads.index, count / heads.count};
    };
    const std::array cuts = {own(0, delta.all_keys()), own(delta.all_keys(), delta.all_keys()),
                             own(2 * delta.all_keys(), delta.all_values())};

    const std::vector<const Matrix*> matrices =
        module.source().pieces(module.matrix_spec("in_proj_qkv", channels, hidden,
                                                  cut_of(Cut::Axis::rows, channels, heads)),
                               cuts);
    const Floats taps = convolution_taps(module, "conv1d", channels, delta.taps);
    const Module gates = module.as(WeightRole::gate);
    return {
        .query = {{matrices[0]}, some_taps(taps, cuts[0])},
        .key = {{matrices[1]}, some_taps(taps, cuts[1])},
        .value = {{matrices[2]}, some_taps(taps, cuts[2])},
        .strengths = gates.projection("in_proj_b", delta.value_heads, hidden, false, heads),
        .decays = gates.projection("in_proj_a", delta.value_heads, hidden, false, heads),
        .gates = module.projection("in_proj_z", delta.all_values(), hidden, false, heads),
        // Unlike the family's other norms, this has no offset.
        .norm = module.child("norm", WeightRole::norm).vector("weight", delta.value_width),
        .output = module.partial("out_proj", hidden, delta.all_values(), false, heads),
    };
}

DeltaWeights kda_weights(const ModelConfig& config, const Module& module) {
    const DeltaConfig& delta = *config.delta;
    const int hidden = config.hidden_size;
    const int channels = delta.all_keys();
    const int rank = delta.key_width;
    const Part heads = module.shard().attention();
    const auto convolved = [&](const char* projection, const char* convolution) {
        return DeltaWeights::Convolved{
            module.projection(projection, channels, hidden, false, heads),
            some_taps(convolution_taps(module, convolution, channels, delta.taps),
                      cut_of(Cut::Axis::rows, channels, heads))};
    };

    const Module gates = module.as(WeightRole::gate);
    return {
        .query = convolved("q_proj", "q_conv1d"),
        .key = convolved("k_proj", "k_conv1d"),
        .value = convolved("v_proj", "v_conv1d"),
        .strengths = gates.projection("b_proj", delta.value_heads, hidden, false, heads),
        .decay_down = gates.projection("f_a_proj", rank, hidden),
        .decays = gates.projection("f_b_proj", channels, rank, false, heads),
        .gate_down = gates.projection("g_a_proj", rank, hidden),
        .gates = gates.projection("g_b_proj", channels, rank, false, heads),
        .norm = module.norm("o_norm", delta.value_width),
        .output = module.partial("o_proj", hidden, channels, false, heads),
    };
}

void project_inputs(ForwardContext& pass, const DeltaWeights& weights) {
    const Activations::Delta& x = pass.x.delta;
    const auto from_normed = [&](const Projection& projection, const Floats& output) {
        return pass.linear(pass.x.normed, projection, output);
    };

    const bool has_latents = weights.decay_down.matrix != nullptr;
    pass.enqueue(op::Linears{{from_normed(weights.query.projection, x.query),
                              from_normed(weights.key.projection, x.key),
                              from_normed(weights.value.projection, x.value),
                              has_latents ? op::Linear{} : from_normed(weights.gates, x.gates)}});
    pass.enqueue(op::Linears{{from_normed(weights.strengths, x.strengths),
                              has_latents ? from_normed(weights.decay_down, x.decay_latent)
                                          : from_normed(weights.decays, x.decays),
                              from_normed(weights.gate_down, x.gate_latent)}});
    if (has_latents) {
        pass.enqueue(op::Linears{{pass.linear(x.decay_latent, weights.decays, x.decays),
                                  pass.linear(x.gate_latent, weights.gates, x.gates)}});
    }
}

}  // namespace

void add_delta_layers(const HfConfig& hf, ModelConfig& config, const DeltaConfig& delta,
                      int full_interval) {
    config.delta = delta;
    const std::vector<std::string> types = hf.layer_words("layer_types", config.layer_count());
    for (int i = 0; i < config.layer_count(); ++i) {
        if (types.empty() ? (i + 1) % full_interval != 0 : types[i] == "linear_attention") {
            config.layers[i].attention = AttentionKind::delta_rule;
        }
    }
}

DeltaWeights delta_weights(const ModelConfig& config, const Module& module) {
    const DeltaConfig& delta = *config.delta;
    const bool is_kda = delta.variant == DeltaConfig::Variant::kda;
    const Module own = module.child(is_kda ? "self_attn" : "linear_attn", WeightRole::attention);
    const Part heads = module.shard().attention();

    DeltaWeights weights = is_kda ? kda_weights(config, own) : gated_delta_net_weights(config, own);
    weights.decay_bias = own.as(WeightRole::gate).vector("dt_bias", delta.decays(), heads);
    weights.log_rates = own.as(WeightRole::gate).vector("A_log", delta.value_heads, heads);
    return weights;
}

void prepare(ForwardContext& pass, const DeltaWeights& weights, const LayerCache& cache,
             Prepared /*wanted*/) {
    const DeltaConfig& delta = *pass.config.delta;
    const Activations::Delta& x = pass.x.delta;

    project_inputs(pass, weights);
    pass.enqueue(
        op::DeltaRule{.positions = pass.batch.positions,
                      .runs = pass.runs,
                      .queries = {x.query.split_heads(delta.key_heads), weights.query.taps},
                      .keys = {x.key.split_heads(delta.key_heads), weights.key.taps},
                      .values = {x.value.split_heads(delta.value_heads), weights.value.taps},
                      .strengths = x.strengths,
                      .decays = x.decays,
                      .decay_bias = weights.decay_bias,
                      .log_rates = weights.log_rates,
                      .floor = delta.floor,
                      .matrices = cache.matrices,
                      .recent = cache.recent,
                      .output = x.output.split_heads(delta.value_heads)});
}

void attend(ForwardContext& pass, const DeltaWeights& weights, const LayerCache& /*cache*/) {
    const DeltaConfig& delta = *pass.config.delta;
    const Activations::Delta& x = pass.x.delta;
    const Floats heads = x.output.split_heads(delta.value_heads);
    const bool is_kda = delta.variant == DeltaConfig::Variant::kda;

    pass.enqueue(op::Gate{.input = heads,
                          .gates = x.gates.split_heads(delta.value_heads),
                          .function = is_kda ? op::GateFunction::sigmoid : op::GateFunction::silu,
                          .weight = weights.norm,
                          .epsilon = pass.config.norm_epsilon,
                          .output = heads});
    pass.project(x.output, weights.output, pass.x.update);
    pass.pending = ForwardContext::Pending::attention;
}

}  // namespace halfbyte
