#pragma once

#include <span>
#include <vector>

#include "device/cpu/operand.h"
#include "device/ops.h"

namespace halfbyte {

/// Multiplies each head of the input by its matrix. A plain linear layer is one head.
class LinearOp {
public:
    explicit LinearOp(Machine& machine) : machine_(machine) {}

    void run(const Floats& input, const op::Converted& converted,
             std::span<const Matrix* const> matrices, const Floats& bias, const Floats& output);

private:
    void run_wave(const InputRows& input, int first_row, std::span<const Matrix* const> matrices,
                  const Floats& bias, const Floats& output);
    void multiply_panel(const Operand& operand, int tile, const PackedMatrix& matrix, int column,
                        const Floats& bias, Rows out) const;

    Machine& machine_;
    std::vector<Operand> operands_;
};

}  // namespace halfbyte
