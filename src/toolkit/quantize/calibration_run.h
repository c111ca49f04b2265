#pragma once

#include <array>
#include <memory>

#include "base/function_ref.h"
#include "checkpoint/checkpoint.h"
#include "device/backend.h"
#include "model/weight_table.h"
#include "toolkit/quantize/calibration_text.h"
#include "toolkit/quantize/hessian.h"

namespace halfbyte {

/// An expert or a dense MLP, and the tokens that it gets.
struct MlpUse {
    std::array<WeightSpec, 3> matrices;  // gate, up and down
    std::vector<int> tokens;
    std::vector<float> weights;  // the router's, for each token
};

/// The calibration text on its way through a model. It holds every token's state, and loads only
/// one layer's attention or one MLP at a time.
class CalibrationRun {
public:
    CalibrationRun(const ModelConfig& config, const Checkpoint& checkpoint,
                   const CalibrationText& text, const Compute& compute);

    /// Runs a layer up to and including its router. Returns its MLPs, which must each be added.
    std::vector<MlpUse> enter_layer(int layer);

    /// Of the inputs of gate and up.
    Hessian input_moments(const MlpUse& mlp) const;

    /// Of the inputs of down. Reads gate and up.
    Hessian hidden_hessian(const MlpUse& mlp) const;

    void add_outputs(const MlpUse& mlp);

private:
    struct TokenRange {
        int first = 0;
        int count = 0;
    };

    using UseChunk = FunctionRef<void(const std::vector<float>& inputs, TokenRange range)>;
    void for_each_chunk(const MlpUse& mlp, UseChunk use) const;

    std::unique_ptr<Backend> make_backend() const;
    const Matrix* load(const WeightSpec& spec, Backend& backend) const;

    const ModelConfig& config_;
    const Checkpoint& checkpoint_;
    Compute compute_;

    std::vector<TokenRange> batches_;  // each of whole sequences
    int longest_batch_ = 0;

    // A row for each token.
    std::vector<std::int32_t> positions_;
    std::vector<float> residual_;
    std::vector<float> mlp_inputs_;
    std::vector<std::int32_t> selected_keys_;  // for the layers that share an indexer
};

}  // namespace halfbyte
