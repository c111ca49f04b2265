#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "model/activations.h"

namespace halfbyte {

/// What rows carry from layer to layer, held by the host while the layers are loaded one by one.
struct IntermediateTensors {
    IntermediateTensors(const ModelConfig& config, std::size_t rows);

    static std::size_t row_bytes(const ModelConfig& config);

    /// Before a layer, and after it. `x` has the rows from `first_row`.
    void upload(int first_row, const Activations& x, Backend& device) const;
    void download(int first_row, const Activations& x, Backend& device);

    /// At first the embeddings, and then what the MLPs' outputs are added to. With
    /// hyper-connections it is only their sum, which the next layer writes to the streams.
    std::vector<float> residual;
    std::vector<float> streams;
    std::vector<float> mixing;

    std::vector<float> mlp_inputs;
    std::vector<std::int32_t> selected_keys;  // if some layers share an indexer
};

/// How much each MLP counts for each row. A dense layer has none of this.
struct ChosenExperts {
    std::vector<std::int32_t> experts;  // `top_k` for each row
    std::vector<float> weights;
    std::vector<float> shared_logits;  // if the shared expert has a gate
};

}  // namespace halfbyte
