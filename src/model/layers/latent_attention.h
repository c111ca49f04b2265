#pragma once

#include <optional>

#include "model/hf_config.h"
#include "model/layers/forward_context.h"
#include "model/layers/indexer.h"

namespace halfbyte {

/// Multi-head latent attention (MLA), which runs in absorbed form over the cached latent itself.
struct LatentWeights {
    Projection query_down;  // absent, with `query_norm`, if the query has no low-rank stage
    Floats query_norm;
    Projection query;
    Projection kv_down;
    Floats kv_norm;
    AbsorbedWeights absorbed;
    std::optional<IndexerWeights> indexer;
    Projection output;
};

void read_latent_attention(const HfConfig& hf, ModelConfig& config);

LatentWeights latent_weights(const ModelConfig& config, const LayerConfig& layer,
                             const Module& module);

void store_keys(ForwardContext& pass, const LatentWeights& weights, const LayerCache& cache);

/// With `selected_by`, a row reads the keys that were selected for the same row of that batch.
void attend(ForwardContext& pass, const LatentWeights& weights, const LayerCache& cache,
            const Batch* selected_by = nullptr);

}  // namespace halfbyte
