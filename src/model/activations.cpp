#include "model/activations.h"

#include <algorithm>

namespace halfbyte {
namespace {

template <class... Tensors>
void cut_to_rows(int rows, Tensors&... tensors) {
    ((tensors = tensors ? tensors.first_rows(rows) : tensors), ...);
}

}  // namespace

Activations Activations::allocate(const ModelConfig& config, int rows, Backend& backend,
                                  const Layout& layout) {
    const auto floats = [&](int width) { return backend.allocate_activations(rows, width); };
    const auto exact = [&](int width) { return backend.allocate<float>(rows, width); };
    const int rope_width = config.rope.width();

    Activations all;
    all.residual = exact(config.hidden_size);
    all.normed = floats(config.hidden_size);
    all.converted = floats(config.hidden_size);
    all.update = floats(config.hidden_size);
    all.angles = exact(rope_width);

    if (const auto& latent = config.latent) {
        all.query = floats(config.heads * (latent->plain_width + rope_width));
        all.key = floats(latent->kv_rank + rope_width);
        all.attended = floats(config.heads * latent->value_width);
        all.query_latent = floats(latent->q_rank);
        all.normed_query_latent = floats(latent->q_rank);
        all.absorbed_query = floats(config.heads * (latent->kv_rank + rope_width));
        all.attended_latent = floats(config.heads * latent->kv_rank);
    }
    if (const auto& grouped = config.grouped_query) {
        all.query = floats(config.heads * grouped->head_width);
        all.key = floats(grouped->kv_heads * grouped->head_width);
        all.value = floats(grouped->kv_heads * grouped->head_width);
        all.attended = floats(config.heads * grouped->head_width);
    }
    if (const auto& indexer = config.indexer) {
        all.index_query = floats(indexer->heads * indexer->head_width);
        all.index_key = floats(indexer->head_width);
        all.index_weights = exact(indexer->heads);
        all.selected_keys = backend.allocate<std::int32_t>(rows, indexer->top_k);
    }

    const int all_rows = rows * layout.attention_groups();
    const bool gathers = all_rows > rows;
    all.all_normed =
        gathers ? backend.allocate_activations(all_rows, config.hidden_size) : all.normed;
    all.all_updates =
        gathers ? backend.allocate_activations(all_rows, config.hidden_size) : all.update;
    if (const auto& moe = config.moe) {
        all.router_logits = backend.allocate<float>(all_rows, moe->experts);
        all.chosen_experts = backend.allocate<std::int32_t>(all_rows, moe->top_k);
        all.expert_weights = backend.allocate<float>(all_rows, moe->top_k);
    }
    if (layout.ep > 1) {
        const int layers = config.layer_count() + 1;
        all.expert_load = backend.allocate<std::int32_t>(layers, config.moe->experts);
    }
    if (config.mtp_layers > 0) {
        all.joint = floats(2 * config.hidden_size);
    }
    return all;
}

Activations Activations::first_rows(int rows, int all_rows) const {
    Activations x = *this;
    cut_to_rows(rows, x.residual, x.normed, x.converted, x.update, x.angles, x.joint);
    cut_to_rows(rows, x.query, x.key, x.value, x.attended);
    cut_to_rows(rows, x.query_latent, x.normed_query_latent, x.absorbed_query, x.attended_latent);
    cut_to_rows(rows, x.index_query, x.index_key, x.index_weights, x.selected_keys);
    cut_to_rows(all_rows, x.all_normed, x.all_updates);
    cut_to_rows(all_rows, x.router_logits, x.chosen_experts, x.expert_weights);
    return x;
}

OpLimits op_limits(const ModelConfig& config, int context_length) {
    OpLimits limits = {.context_length = context_length, .attended_keys = context_length};
    if (config.latent) {
        limits.shared_heads = config.heads;
        limits.head_width = config.latent->kv_rank + config.rope.width();
    } else {
        limits.shared_heads = config.heads / config.grouped_query->kv_heads;
        limits.head_width = config.grouped_query->head_width;
    }
    if (config.indexer) {
        limits.attended_keys = std::min(context_length, config.indexer->top_k);
        limits.shared_heads = std::max(limits.shared_heads, config.indexer->heads);
        limits.head_width = std::max(limits.head_width, config.indexer->head_width);
    }
    return limits;
}

}  // namespace halfbyte
