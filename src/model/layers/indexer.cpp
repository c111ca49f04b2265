#include <utility>

#include "base/error.h"
#include "model/layers/layers.h"

namespace halfbyte {
namespace {

constexpr float kIndexKeyEpsilon = 1e-6F;

}  // namespace

void read_indexer(const HfConfig& hf, ModelConfig& config, RopePairing pairing) {
    config.latent->q_rank = hf.width("q_lora_rank");  // Required, as the queries are made from it.

    IndexerConfig& indexer = config.indexer.emplace();
    indexer.heads = hf.integer("index_n_heads", 1, kMaxHeads);
    indexer.head_width = hf.width("index_head_dim", kMaxHeadWidth);
    indexer.top_k = hf.integer("index_topk", 1, 1 << 24);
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
}

IndexerWeights indexer_weights(const ModelConfig& config, const Module& module) {
    const int heads = config.indexer->heads;
    const int width = config.indexer->head_width;
    return {
        .query = module.projection("wq_b", heads * width, config.latent->q_rank),
        .key = module.projection("wk", width, config.hidden_size),
        .key_norm = module.norm("k_norm", width),
        .key_norm_bias = module.vector("k_norm.bias", width, WeightRole::bias),
        .head_weights = module.projection("weights_proj", heads, config.hidden_size),
    };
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

}  // namespace halfbyte
