#include "model/activations.h"

#include <algorithm>

namespace halfbyte {
namespace {

template <class... Tensors>
void cut_to_rows(int rows, Tensors&... tensors) {
    ((tensors = tensors ? tensors.first_rows(rows) : tensors), ...);
}

std::vector<LayerConfig> with_mtp_layer(const ModelConfig& config) {
    std::vector<LayerConfig> layers = config.layers;
    if (config.mtp_layers > 0) {
        layers.push_back(config.mtp_layer);
    }
    return layers;
}

int most_listed_in_any(const ModelConfig& config, int keys) {
    int most = 0;
    for (const LayerConfig& layer : with_mtp_layer(config)) {
        most = std::max(most, most_listed(config, layer, keys));
    }
    return most;
}

/// Makes tensors of so many rows.
struct Allocator {
    Backend& backend;
    int rows;

    Floats floats(int width) const { return backend.allocate_activations(rows, width); }
    Floats exact(int width) const { return backend.allocate<float>(rows, width); }
    Ints ints(int width = 1) const { return backend.allocate<std::int32_t>(rows, width); }

    Activations::Pooling pooling(int width, int heads) const {
        return {floats(heads * width), floats(heads * width), floats(width)};
    }
};

void add_attention(const ModelConfig& config, const Allocator& make, Activations& all) {
    const int rope_width = config.rope.width();
    if (rope_width > 0) {
        all.angles = make.exact(rope_width);
    }
    if (const auto& latent = config.latent) {
        all.query = make.floats(config.heads * (latent->plain_width + rope_width));
        all.key = make.floats(latent->kv_rank + rope_width);
        all.attended = make.floats(config.heads * latent->value_width);
        all.query_latent = make.floats(latent->q_rank);
        all.normed_query_latent = make.floats(latent->q_rank);
        all.absorbed_query = make.floats(config.heads * (latent->kv_rank + rope_width));
        all.attended_latent = make.floats(config.heads * latent->kv_rank);
    }
    if (const auto& grouped = config.grouped_query) {
        all.query = make.floats(config.heads * grouped->head_width * (grouped->gated ? 2 : 1));
        all.key = make.floats(grouped->kv_heads * grouped->head_width);
        all.value = make.floats(grouped->kv_heads * grouped->head_width);
        all.attended = make.floats(config.heads * grouped->head_width);
    }
    if (const auto& compressed = config.compressed) {
        all.pooling_angles = make.exact(rope_width);
        all.query = make.floats(config.heads * compressed->head_width);
        all.key = make.floats(compressed->head_width);
        all.attended = make.floats(config.heads * compressed->head_width);
        all.query_latent = make.floats(compressed->q_rank);
        all.normed_query_latent = make.floats(compressed->q_rank);
        all.attended_latent = make.floats(compressed->output_groups * compressed->output_rank);
        all.key_pooling = make.pooling(compressed->head_width, 2);
    }
    if (const auto& delta = config.delta) {
        all.delta = {.query = make.floats(delta->all_keys()),
                     .key = make.floats(delta->all_keys()),
                     .value = make.floats(delta->all_values()),
                     .decays = make.exact(delta->decays()),
                     .strengths = make.exact(delta->value_heads),
                     .gates = make.floats(delta->all_values()),
                     .decay_latent = make.floats(delta->key_width),
                     .gate_latent = make.floats(delta->key_width),
                     .output = make.floats(delta->all_values())};
    }
}

void add_selection(const ModelConfig& config, int context_length, const Allocator& make,
                   Activations& all) {
    if (const auto& indexer = config.indexer) {
        all.index_query = make.floats(indexer->heads * indexer->head_width);
        all.index_key = make.floats(indexer->head_width);
        all.index_weights = make.exact(indexer->heads);
        all.selected_keys = make.ints(indexer->top_k);
    }

    const int listed = most_listed_in_any(config, context_length);
    if (listed == 0) {
        return;
    }
    all.listed_slots = make.ints(listed);
    all.listed_counts = make.ints();
    if (const auto& indexer = config.indexer) {
        all.index_pooling = make.pooling(indexer->head_width, config.compressed ? 2 : 1);
    }

    std::size_t ratios = 0;
    for (const LayerConfig& layer : with_mtp_layer(config)) {
        if (layer.pool > 0 &&
            std::ranges::count(all.entries, layer.pool, &Activations::Entries::ratio) == 0) {
            all.entries.at(ratios++) = {
                layer.pool, make.ints(), make.ints(), make.ints(),
                config.compressed ? make.exact(config.rope.width()) : Floats{}};
        }
    }
}

void add_feed_forward(const ModelConfig& config, const Layout& layout, Allocator make,
                      Activations& all) {
    const bool gathers = layout.attention_groups() > 1;
    make.rows *= layout.attention_groups();
    all.all_normed = gathers ? make.floats(config.hidden_size) : all.normed;
    all.all_updates = gathers ? make.floats(config.hidden_size) : all.update;

    if (const auto& moe = config.moe) {
        all.router_logits = make.exact(moe->experts);
        all.chosen_experts = make.ints(moe->top_k);
        all.expert_weights = make.exact(moe->top_k);
        all.shared_gate = moe->gated_shared ? make.exact(1) : Floats{};
    }
    if (gathers && std::ranges::any_of(config.layers, &LayerConfig::routes_by_token)) {
        all.all_tokens = make.ints();
    }
    if (layout.ep > 1) {
        const int layers = config.layer_count() + 1;
        all.expert_load = make.backend.allocate<std::int32_t>(layers, config.moe->experts);
    }
}

}  // namespace

Activations Activations::allocate(const ModelConfig& config, int rows, int context_length,
                                  Backend& backend, const Layout& layout) {
    const Allocator make = {backend, rows};
    const int hidden = config.hidden_size;

    Activations all;
    all.residual = make.exact(hidden);
    all.normed = make.floats(hidden);
    all.converted = make.floats(hidden);
    all.update = make.floats(hidden);
    if (const auto& streams = config.streams) {
        all.streams = make.exact(streams->count * hidden);
        all.mixing = make.exact(op::mixing_width(streams->count));
        all.summed_update = make.floats(hidden);
    }

    add_attention(config, make, all);
    add_selection(config, context_length, make, all);
    add_feed_forward(config, layout, make, all);
    if (config.mtp_layers > 0) {
        const int states = config.mtp_layer.has_streams ? config.streams->count : 1;
        all.joint = make.floats((1 + states) * hidden);
    }
    return all;
}

Activations Activations::first_rows(int rows, int all_rows) const {
    Activations x = *this;
    cut_to_rows(rows, x.residual, x.normed, x.converted, x.update, x.joint);
    cut_to_rows(rows, x.angles, x.pooling_angles, x.streams, x.mixing, x.summed_update);
    cut_to_rows(rows, x.query, x.key, x.value, x.attended);
    cut_to_rows(rows, x.query_latent, x.normed_query_latent, x.absorbed_query, x.attended_latent);
    cut_to_rows(rows, x.index_query, x.index_key, x.index_weights, x.selected_keys);
    cut_to_rows(rows, x.listed_slots, x.listed_counts);

    Delta& own = x.delta;
    cut_to_rows(rows, own.query, own.key, own.value, own.decays, own.strengths, own.gates);
    cut_to_rows(rows, own.decay_latent, own.gate_latent, own.output);
    for (Pooling* pooling : {&x.key_pooling, &x.index_pooling}) {
        cut_to_rows(rows, pooling->values, pooling->gates, pooling->pooled);
    }
    for (Entries& each : x.entries) {
        cut_to_rows(rows, each.last, each.read_only, each.starts, each.angles);
    }

    cut_to_rows(all_rows, x.all_normed, x.all_updates, x.all_tokens);
    cut_to_rows(all_rows, x.router_logits, x.chosen_experts, x.expert_weights, x.shared_gate);
    return x;
}

int most_listed(const ModelConfig& config, const LayerConfig& layer, int keys) {
    if (layer.pool == 0) {
        return 0;
    }
    if (layer.attention == AttentionKind::latent) {
        return (config.indexer->top_k + 1) * layer.pool - 1;
    }
    return layer.window + (layer.has_indexer ? config.indexer->top_k : keys / layer.pool);
}

OpLimits op_limits(const ModelConfig& config, int context_length) {
    OpLimits limits = {.context_length = context_length,
                       .attended_keys = context_length,
                       .shared_heads = config.heads};
    if (config.latent) {
        limits.head_width = config.latent->kv_rank + config.rope.width();
    } else if (config.compressed) {
        limits.head_width = config.compressed->head_width;
    } else {
        limits.shared_heads /= config.grouped_query->kv_heads;
        limits.head_width = config.grouped_query->head_width;
    }

    if (const int listed = most_listed_in_any(config, context_length); listed > 0) {
        limits.attended_keys = listed;
    } else if (config.latent && config.indexer) {
        limits.attended_keys = std::min(context_length, config.indexer->top_k);
    }
    if (config.indexer) {
        limits.shared_heads = std::max(limits.shared_heads, config.indexer->heads);
        limits.head_width = std::max(limits.head_width, config.indexer->head_width);
    }
    return limits;
}

}  // namespace halfbyte
