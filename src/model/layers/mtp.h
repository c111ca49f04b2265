#pragma once

#include <span>

#include "model/layers/decoder_layer.h"

namespace halfbyte {

struct ModelOnDevice;

/// The layer for multi-token prediction. Each of its rows has a token, and in `previous` the state
/// of the position before it.
struct MtpWeights {
    Floats embedding_norm;
    Floats hidden_norm;
    const Matrix* joint_projection = nullptr;
    LayerWeights layer;
    Floats final_norm;
};

MtpWeights collect_mtp_weights(const ModelConfig& config, int mtp_layer, WeightSource& source,
                               const Shard& shard = {});

/// Fills the batch's slots of the layer's cache, which needs little of the layer.
void store_mtp_entries(const ModelOnDevice& model, const Batch& batch, const Ints& tokens,
                       const Floats& previous);

/// Runs the layer, and returns each row's state after its final norm. With `selected_by`, a row
/// stores nothing, and reads the keys that the same row of that batch selected.
Floats forward_mtp(const ModelOnDevice& model, const Batch& batch, const Ints& tokens,
                   const Floats& previous, std::span<const int> group_rows,
                   const Batch* selected_by);

}  // namespace halfbyte
