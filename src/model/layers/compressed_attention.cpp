#include "model/layers/layers.h"

namespace halfbyte {
namespace {

using Compressor = CompressedWeights::Compressor;

/// In a layer with an indexer the pools overlap, so a token has a value for each of two.
Compressor compressor_weights(const ModelConfig& config, const LayerConfig& layer, int width,
                              const Module& parent) {
    const Module module = parent.child("compressor", WeightRole::gate);
    const int outputs = width * (layer.has_indexer ? 2 : 1);
    return {.values = module.projection("wkv", outputs, config.hidden_size),
            .gates = module.projection("wgate", outputs, config.hidden_size),
            .bias = module.array("ape", {layer.pool, outputs}),
            .norm = module.norm("norm", width)};
}

/// A matrix for each group of heads that the rank holds.
std::vector<const Matrix*> output_group_weights(const ModelConfig& config, const Module& module) {
    const CompressedConfig& shape = *config.compressed;
    const Part part = module.shard().attention();
    const int held = shape.output_groups / part.count;
    const int rows = shape.output_groups * shape.output_rank;

    std::vector<Cut> cuts;
    for (int group = part.index * held; group < (part.index + 1) * held; ++group) {
        cuts.push_back({Cut::Axis::rows, group * shape.output_rank, shape.output_rank});
    }
    const int columns = config.heads / shape.output_groups * shape.head_width;
    return module.source().pieces(
        module.matrix_spec("wo_a", rows, columns, cut_of(Cut::Axis::rows, rows, part)), cuts);
}

const Floats& angles_of(const ForwardContext& pass, const CompressedWeights& weights) {
    return weights.layer.pool > 0 ? pass.x.pooling_angles : pass.x.angles;
}

/// RoPE turns the last columns of each head.
op::HeadSteps norm_and_turn_end(const ModelConfig& config, const Floats& heads,
                                const Floats& weight, const Cache& to = {}) {
    return {.values = heads,
            .weight = weight,
            .epsilon = config.norm_epsilon,
            .turned = config.rope.width(),
            .pairing = config.rope.pairing,
            .first_turned = heads.width - config.rope.width(),
            .cache = to};
}

Floats query_latent_for(const ForwardContext& pass, const CompressedWeights& weights) {
    return pass.as_input_of(pass.x.normed_query_latent, weights.query.matrix,
                            weights.indexer ? weights.indexer->query.matrix : nullptr);
}

/// Caches the entries that the rows finish: the layer's own, and its indexer's.
void compress(ForwardContext& pass, const CompressedWeights& weights, const LayerCache& cache) {
    struct Target {
        const Compressor& compressor;
        const Activations::Pooling& rows;
        const Unpooled& unpooled;
        const Cache& entries;
    };
    const Activations& x = pass.x;
    const Batch tokens = pass.batch_in(cache.unpooled_pages);
    const int pool = weights.layer.pool;

    op::Linears products;
    op::FinishHeads stores = {tokens};
    std::array<op::Pool, 2> pools;
    op::FinishHeads entries = {pass.entry_batch(pool), pass.entries(pool).angles};
    int count = 0;
    const auto add = [&](const Target& target) {
        const auto& [compressor, rows, unpooled, cached] = target;
        const int heads = unpooled.values.shape.heads;
        const Floats values = rows.values.columns(0, heads * rows.pooled.width);
        const Floats gates = rows.gates.columns(0, values.width);

        products.parts[2 * count] = pass.linear(x.normed, compressor.values, values);
        products.parts[2 * count + 1] = pass.linear(x.normed, compressor.gates, gates);
        stores.parts[2 * count] = {.values = values.split_heads(heads), .cache = unpooled.values};
        stores.parts[2 * count + 1] = {.values = gates.split_heads(heads), .cache = unpooled.gates};
        pools[count] = {tokens, unpooled.values, unpooled.gates, compressor.bias, rows.pooled};
        entries.parts[count++] =
            norm_and_turn_end(pass.config, rows.pooled, compressor.norm, cached);
    };
    add({*weights.compressor, x.key_pooling, cache.unpooled_keys, cache.entries});
    if (const auto& indexer = weights.indexer) {
        add({indexer->compressor, x.index_pooling, cache.unpooled_index_keys, cache.index_keys});
    }

    pass.enqueue(products);
    pass.enqueue(stores);
    for (const op::Pool& each : std::span(pools).first(count)) {
        pass.enqueue(each);
    }
    pass.enqueue(entries);
}

/// Returns the slots of each row's entries and window.
Ints list_entries(ForwardContext& pass, const CompressedWeights& weights, const LayerCache& cache) {
    const Activations& x = pass.x;
    const LayerConfig& layer = weights.layer;
    if (weights.indexer) {
        select_entries(pass, cache.index_keys, layer.pool);
    }

    const int keys = pass.batch.most_keys;
    const Ints slots = keys > 0 ? x.listed_slots.columns(0, most_listed(pass.config, layer, keys))
                                : x.listed_slots;
    pass.enqueue(op::ListKeys{.batch = pass.batch,
                              .ratio = layer.pool,
                              .selected = weights.indexer ? x.selected_keys : Ints{},
                              .first_entry_slot = static_cast<int>(cache.entries.first_slot),
                              .recent = pass.batch_in(cache.window),
                              .window = layer.window,
                              .slots = slots,
                              .counts = x.listed_counts});
    return slots;
}

}  // namespace

CompressedWeights compressed_weights(const ModelConfig& config, const LayerConfig& layer,
                                     const Module& module) {
    const CompressedConfig& shape = *config.compressed;
    const int hidden = config.hidden_size;
    const Part heads = module.shard().attention();

    CompressedWeights weights = {
        .layer = layer,
        .query_down = module.projection("wq_a", shape.q_rank, hidden),
        .query_norm = module.norm("q_norm", shape.q_rank),
        .query =
            module.projection("wq_b", config.heads * shape.head_width, shape.q_rank, false, heads),
        .ones = module.source().constant(std::vector<float>(shape.head_width, 1)),
        .key = module.projection("wkv", shape.head_width, hidden),
        .kv_norm = module.norm("kv_norm", shape.head_width),
        .sinks = module.as(WeightRole::bias).vector("attn_sink", config.heads, heads),
        .output_groups = output_group_weights(config, module),
        .output =
            module.partial("wo_b", hidden, shape.output_groups * shape.output_rank, false, heads),
    };
    if (layer.pool > 0) {
        weights.compressor = compressor_weights(config, layer, shape.head_width, module);
    }
    if (layer.has_indexer) {
        const IndexerConfig& sizes = *config.indexer;
        const Module indexer = module.child("indexer", WeightRole::indexer);
        weights.indexer = {indexer.projection("wq_b", sizes.heads * sizes.head_width, shape.q_rank),
                           indexer.projection("weights_proj", sizes.heads, hidden),
                           compressor_weights(config, layer, sizes.head_width, indexer)};
    }
    return weights;
}

void prepare(ForwardContext& pass, const CompressedWeights& weights, const LayerCache& cache,
             Prepared wanted) {
    const Activations& x = pass.x;
    const auto queried = [&](const Floats& rows) { return rows.first_rows(wanted.query_rows); };

    op::Linears products = {{pass.linear(x.normed, weights.query_down, queried(x.query_latent)),
                             pass.linear(x.normed, weights.key, x.key)}};
    if (const auto& indexer = weights.indexer) {
        products.parts[2] = pass.linear(x.normed, indexer->head_weights, queried(x.index_weights));
    }
    pass.enqueue(products);
    pass.enqueue(
        op::FinishHeads{pass.batch_in(cache.window),
                        angles_of(pass, weights),
                        {{{.values = queried(x.query_latent),
                           .weight = weights.query_norm,
                           .epsilon = pass.config.norm_epsilon,
                           .normed = queried(query_latent_for(pass, weights))},
                          norm_and_turn_end(pass.config, x.key, weights.kv_norm, cache.values)}}});
    if (weights.compressor) {
        compress(pass, weights, cache);
    }
}

void attend(ForwardContext& pass, const CompressedWeights& weights, const LayerCache& cache) {
    const ModelConfig& config = pass.config;
    const Activations& x = pass.x;
    const Floats& angles = angles_of(pass, weights);
    const Floats latent = query_latent_for(pass, weights);
    const Floats queries = x.query.split_heads(config.heads);

    op::Linears products = {{pass.linear(latent, weights.query, x.query)}};
    op::FinishHeads steps = {
        pass.batch, angles, {norm_and_turn_end(config, queries, weights.ones)}};
    if (const auto& indexer = weights.indexer) {
        products.parts[1] = pass.linear(latent, indexer->query, x.index_query);
        steps.parts[1] =
            norm_and_turn_end(config, x.index_query.split_heads(config.indexer->heads), {});
    }
    pass.enqueue(products);
    pass.enqueue(steps);

    const bool pools = weights.layer.pool > 0;
    const Floats attended = x.attended.split_heads(config.heads);
    pass.enqueue(op::Attend{.batch = pass.batch_in(cache.window),
                            .queries = queries,
                            .keys = cache.keys,
                            .values = cache.values,
                            .selected = pools ? list_entries(pass, weights, cache) : Ints{},
                            .scale = config.attention_scale,
                            .output = attended,
                            .counts = pools ? x.listed_counts : Ints{},
                            .window = pools ? 0 : weights.layer.window,
                            .sinks = weights.sinks});

    // The values were turned with the keys, so turning back leaves only their distance in them.
    const Floats turned =
        attended.columns(attended.width - config.rope.width(), config.rope.width());
    pass.enqueue(op::Rotate{turned, angles, config.rope.pairing, turned, /*backwards=*/true});

    const int groups = config.compressed->output_groups;
    const Floats low_rank = pass.as_input_of(x.attended_latent, weights.output.matrix);
    pass.enqueue(op::HeadLinear{x.attended.split_heads(groups), weights.output_groups,
                                low_rank.split_heads(groups)});
    pass.project(low_rank, weights.output, x.update);
    pass.pending = ForwardContext::Pending::attention;
}

}  // namespace halfbyte
