#pragma once

#include <vector>

#include "device/cpu/operand.h"
#include "device/ops.h"

namespace halfbyte {

/// Sorts rows by expert, so that each expert's weights are read once for all who chose it. The
/// shared expert is one more of them. Hidden values go from the activation straight into the form
/// that `down` multiplies.
class FeedForwardOp {
public:
    explicit FeedForwardOp(Machine& machine) : machine_(machine) {}

    void run(const op::FeedForward& args);

private:
    struct Projection {
        Projection(const Matrix* matrix, const Floats& bias);

        const PackedMatrix* matrix;
        const float* bias;  // optional
    };

    /// Some of the rows that one expert serves.
    struct Group {
        Projection gate;
        Projection up;
        Projection down;
        const std::int32_t* rows = nullptr;
        const float* weights = nullptr;
        std::size_t gate_input = 0;  // in `inputs_`
        std::size_t up_input = 0;
    };

    struct HiddenTask {
        std::size_t group = 0;
        int first_output = 0;
        int end_output = 0;
    };

    void sort_by_expert(const op::FeedForward& args);
    void add_groups(const op::FeedForward& args, const op::Mlp& mlp, int first, int end);
    void finish_wave(const op::FeedForward& args);
    void list_hidden_tasks();
    void compute_hidden(const HiddenTask& task, const op::Swiglu& swiglu) const;
    void add_outputs(int first_output, int end_output, const Floats& output) const;
    void multiply_block(const Operand& operand, int tile, const Projection& projection, int column,
                        float* products) const;

    Machine& machine_;

    // Each row's choices, sorted by expert; the shared expert comes last.
    std::vector<int> expert_ends_;
    std::vector<std::int32_t> sorted_rows_;
    std::vector<float> sorted_weights_;

    // The current wave.
    std::vector<Group> groups_;
    std::vector<Operand> inputs_;
    std::vector<const std::int32_t*> input_rows_;
    std::vector<Operand> hiddens_;  // one for each group
    std::vector<HiddenTask> tasks_;
};

}  // namespace halfbyte
