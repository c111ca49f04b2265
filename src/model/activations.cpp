#include "model/activations.h"

namespace halfbyte {

Activations Activations::allocate(const ModelConfig& config, int rows, Backend& backend,
                                  const Layout& layout) {
    const auto floats = [&](int width) { return backend.allocate<float>(rows, width); };
    const int rope_width = config.rope.width();

    Activations all;
    all.residual = floats(config.hidden_size);
    all.normed = floats(config.hidden_size);
    all.converted = floats(config.hidden_size);
    all.update = floats(config.hidden_size);
    all.angles = floats(rope_width);

    if (const auto& latent = config.latent) {
        all.query = floats(config.heads * (latent->plain_width + rope_width));
        all.key = floats(latent->kv_rank + rope_width);
        all.attended = floats(config.heads * latent->value_width);
        all.query_latent = floats(latent->q_rank);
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
        all.index_weights = floats(indexer->heads);
        all.selected_keys = backend.allocate<std::int32_t>(rows, indexer->top_k);
    }

    const int all_rows = rows * layout.attention_groups();
    const bool gathers = all_rows > rows;
    all.all_normed = gathers ? backend.allocate<float>(all_rows, config.hidden_size) : all.normed;
    all.all_updates = gathers ? backend.allocate<float>(all_rows, config.hidden_size) : all.update;
    if (const auto& moe = config.moe) {
        all.router_logits = backend.allocate<float>(all_rows, moe->experts);
        all.chosen_experts = backend.allocate<std::int32_t>(all_rows, moe->top_k);
        all.expert_weights = backend.allocate<float>(all_rows, moe->top_k);
    }
    if (layout.ep > 1) {
        const int layers = static_cast<int>(config.layers.size()) + 1;
        all.expert_load = backend.allocate<std::int32_t>(layers, config.moe->experts);
    }
    if (config.mtp_layers > 0) {
        all.joint = floats(2 * config.hidden_size);
    }
    return all;
}

Activations Activations::first_rows(int rows, int all_rows) const {
    const auto cut = [rows](const auto& tensor) {
        return tensor ? tensor.first_rows(rows) : tensor;
    };
    const auto cut_all = [all_rows](const auto& tensor) {
        return tensor ? tensor.first_rows(all_rows) : tensor;
    };
    return {
        .residual = cut(residual),
        .normed = cut(normed),
        .converted = cut(converted),
        .update = cut(update),
        .angles = cut(angles),
        .query = cut(query),
        .key = cut(key),
        .value = cut(value),
        .attended = cut(attended),
        .query_latent = cut(query_latent),
        .absorbed_query = cut(absorbed_query),
        .attended_latent = cut(attended_latent),
        .index_query = cut(index_query),
        .index_key = cut(index_key),
        .index_weights = cut(index_weights),
        .selected_keys = cut(selected_keys),
        .all_normed = cut_all(all_normed),
        .all_updates = cut_all(all_updates),
        .router_logits = cut_all(router_logits),
        .chosen_experts = cut_all(chosen_experts),
        .expert_weights = cut_all(expert_weights),
        .expert_load = expert_load,
        .joint = cut(joint),
    };
}

}  // namespace halfbyte
