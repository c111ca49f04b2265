#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "checkpoint/checkpoint.h"
#include "engine/runner/model_runner.h"
#include "engine/runner/offline_prefill.h"
#include "model/weight_table.h"
#include "toolkit/quantize/calibration_text.h"
#include "toolkit/quantize/hessian.h"

namespace halfbyte {

/// An expert or a dense MLP, and the tokens that it gets.
struct MlpUse {
    std::vector<WeightSpec> matrices;  // gate, up and down
    std::vector<WeightSpec> biases;    // one for each of those, or none
    std::vector<int> tokens;
    std::vector<float> weights;  // of its output, for each token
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
    Hessian input_hessian(const MlpUse& mlp) const;

    /// Of the inputs of down. Reads gate and up.
    Hessian hidden_hessian(const MlpUse& mlp) const;

    void add_outputs(const MlpUse& mlp);

    const IntermediateTensors& states() const { return states_; }

private:
    /// Some of an MLP's tokens.
    struct Chunk {
        std::span<const int> tokens;
        std::span<const float> weights;
        std::vector<float> inputs;
    };

    void for_each_chunk(const MlpUse& mlp, FunctionRef<void(const Chunk&)> use) const;

    std::vector<MlpUse> list_mlps(int layer) const;
    std::unique_ptr<Backend> make_backend() const;
    Projection load(const MlpUse& mlp, int index, Backend& backend) const;

    const ModelConfig& config_;
    const Checkpoint& checkpoint_;
    Compute compute_;
    OfflinePrefill prefill_;
    IntermediateTensors states_;  // a row for each token
};

}  // namespace halfbyte
