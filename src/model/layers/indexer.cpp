#include <utility>

#include "base/error.h"
#include "model/layers/layers.h"

namespace halfbyte {
namespace {

constexpr float kIndexKeyEpsilon = 1e-6F;

}  // namespace

IndexerConfig read_indexer_sizes(const HfConfig& hf) {
    return {.heads = hf.integer("index_n_heads", 1, kMaxHeads),
            .head_width = hf.width("index_head_dim", kMaxHeadWidth),
            .top_k = hf.integer("index_topk", 1, 1 << 24)};
}

void read_indexer(const HfConfig& hf, ModelConfig& config, RopePairing pairing) {
    config.latent->q_rank = hf.width("q_lora_rank");  // Required, as the queries are made from it.

    IndexerConfig& indexer = config.indexer.emplace(read_indexer_sizes(hf));
    indexer.pairing = pairing;
    indexer.shared_by_draft_steps = hf.flag("index_share_for_mtp_iteration");
    hf.require(indexer.head_width >= config.rope.width(), "index_head_dim",
               fmt::format("is {}, which is below qk_rope_head_dim", indexer.head_width));

    // transformers ignores these flags here and other engines obey them, so a value other than the
    // usual one has no agreed meaning.
    const bool adjacent = pairing == RopePairing::adjacent;
    for (const auto& [key, usual] :
         {std::pair("rope_interleave", true), std::pair("indexer_rope_interleave", adjacent)}) {
        if (hf.flag(key, usual) != usual) {
            hf.unsupported(key, fmt::format("is {}, but {} is supported only with {}", !usual,
                                            config.model_type, usual));
        }
    }
    config.rope.pairing = RopePairing::adjacent;

    for (LayerConfig& layer : config.layers) {
        layer.has_indexer = true;
    }
    config.mtp_layer.has_indexer = true;
}

IndexerWeights indexer_weights(const ModelConfig& config, int pool, const Module& module) {
    const int heads = config.indexer->heads;
    const int width = config.indexer->head_width;
    IndexerWeights weights = {
        .query = module.projection("wq_b", heads * width, config.latent->q_rank),
        .key = module.projection("wk", width, config.hidden_size),
        .key_norm = module.norm("k_norm", width),
        .key_norm_bias = module.as(WeightRole::bias).vector("k_norm.bias", width),
        .head_weights = module.projection("weights_proj", heads, config.hidden_size),
    };
    if (pool > 0) {
        const Module gates = module.as(WeightRole::gate);
        WeightSpec gate = gates.matrix_spec("index_kpool_compress_gate", width, config.hidden_size);
        gate.bare = true;
        weights.pool_gate = {module.source().matrix(gate)};
        weights.pool_bias = gates.array("index_kpool_compress_ape", {pool, width});
    }
    return weights;
}

op::HeadSteps index_key_steps(const ForwardContext& pass, const IndexerWeights& weights,
                              const Cache& keys) {
    return {.values = pass.x.index_key,
            .weight = weights.key_norm,
            .bias = weights.key_norm_bias,
            .epsilon = kIndexKeyEpsilon,
            .turned = pass.config.rope.width(),
            .pairing = pass.config.indexer->pairing,
            .cache = keys};
}

void pool_index_keys(ForwardContext& pass, const IndexerWeights& weights, const LayerCache& cache) {
    const Activations::Pooling& rows = pass.x.index_pooling;
    const Unpooled& unpooled = cache.unpooled_index_keys;
    const Batch batch = pass.batch_in(cache.unpooled_pages);

    pass.project(pass.x.normed, weights.pool_gate, rows.gates);
    pass.enqueue(op::FinishHeads{batch,
                                 pass.x.angles,
                                 {index_key_steps(pass, weights, unpooled.values),
                                  {.values = rows.gates, .cache = unpooled.gates}}});
    pass.enqueue(op::Pool{batch, unpooled.values, unpooled.gates, weights.pool_bias, rows.pooled});
    pass.enqueue(
        op::Store{pass.entry_batch(weights.pool_bias.rows), rows.pooled, cache.index_keys});
}

// The published scores have two more factors, 1/sqrt(heads) and 1/sqrt(width), that keep the order.
void select_keys(ForwardContext& pass, const Cache& keys) {
    const Activations& x = pass.x;
    const IndexerConfig& indexer = *pass.config.indexer;
    const Floats queries = x.index_query.split_heads(indexer.heads);
    const Floats turned = queries.columns(0, pass.config.rope.width());

    pass.enqueue(op::RotateAndSelect{{turned, x.angles, indexer.pairing, turned},
                                     {pass.batch, queries, x.index_weights, keys, x.selected_keys,
                                      pass.collectives.direct_group()}});
}

void select_entries(ForwardContext& pass, const Cache& entries, int pool) {
    const Activations& x = pass.x;
    pass.enqueue(op::SelectKeys{.batch = pass.entry_batch(pool),
                                .queries = x.index_query.split_heads(pass.config.indexer->heads),
                                .head_weights = x.index_weights,
                                .keys = entries,
                                .selected = x.selected_keys,
                                .peers = pass.collectives.direct_group(),
                                .gives_positions = true});
}

}  // namespace halfbyte
