#pragma once

#include "model/hf_config.h"
#include "model/layers/forward_context.h"

namespace halfbyte {

/// The indexer of DeepSeek sparse attention, which selects the keys that latent attention reads.
struct IndexerWeights {
    Projection query;
    Projection key;
    Floats key_norm;
    Floats key_norm_bias;
    Projection head_weights;
};

/// Gives every layer an indexer, which rotates its keys in this pairing.
void read_indexer(const HfConfig& hf, ModelConfig& config, RopePairing pairing);

IndexerWeights indexer_weights(const ModelConfig& config, const Module& module);

void store_index_keys(ForwardContext& pass, const IndexerWeights& weights, const Cache& keys);
void select_keys(ForwardContext& pass, const IndexerWeights& weights, const Cache& keys);

}  // namespace halfbyte
