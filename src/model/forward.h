#pragma once

#include <memory>
#include <span>

#include "model/weights.h"

namespace halfbyte {

/// All that one rank holds of a model. Only `ModelRunner` puts one together.
struct ModelOnDevice {
    ModelConfig config;  // with the heads and the layers that it holds
    std::unique_ptr<Backend> backend;
    Weights weights;
    Collectives collectives;
    Activations activations;
    KvCache cache;

    ForwardContext start_pass(const ForwardInputs& inputs) const {
        return {config, *backend, activations, collectives, inputs};
    }
};

/// The forward pass, for every architecture, device and layout. Prefill and decode differ only in
/// their rows.
///
/// Fills the batch's slots of the cache, and returns each row's state after the final norm, as the
/// first rows of `activations.normed`. With `needed_rows`, a count for each attention group, that
/// is only for so many of the first: the others need nothing of the last layer but their keys.
Floats forward(const ModelOnDevice& model, const ForwardInputs& inputs,
               std::span<const int> needed_rows = {});

/// For a model of which one layer is held: takes the residual through it, up to its MLPs.
/// With hyper-connections, `residual` comes in as the update that the streams have yet to take.
void forward_to_mlps(const ModelOnDevice& model, const ForwardInputs& inputs);

}  // namespace halfbyte
