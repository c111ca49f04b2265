#pragma once

#include <functional>

#include "checkpoint/checkpoint.h"
#include "device/backend.h"
#include "model/weight_pool.h"
#include "model/weights.h"

namespace halfbyte {

using WeightFilter = std::function<bool(const WeightSpec&)>;

struct WeightOptions {
    bool with_mtp = false;
    Shard shard;
    WeightPool* pool = nullptr;
    std::size_t room = 0;  // in bytes
    bool shows_progress = true;

    /// If set, the weights that it refuses stay empty, and a layer without its norm is left out.
    WeightFilter only;

    bool wants(const WeightSpec& spec) const { return !only || only(spec); }
};

/// Moves a checkpoint's weights onto a device, having first checked that all are there and fit.
Weights load_weights(const ModelConfig& config, const Checkpoint& checkpoint, Backend& backend,
                     const WeightOptions& options);

/// Some exports drop the layer that their config names.
bool has_mtp_layer(const ModelConfig& config, const Checkpoint& checkpoint);

/// Whether `load_weights` needs it. Of several MTP layers, only the first ever runs.
bool is_loaded(const ModelConfig& config, const WeightSpec& spec, bool with_mtp);

}  // namespace halfbyte
