#include "device/cpu/linear.h"

#include <algorithm>

#include "base/rounding.h"
#include "device/host/host_view.h"

namespace halfbyte {

void LinearOp::run(const Floats& input, const op::Converted& converted,
                   std::span<const Matrix* const> matrices, const Floats& bias,
                   const Floats& output) {
    const PackedMatrix& matrix = PackedMatrix::of(matrices.front());
    const std::size_t row_bytes =
        matrices.size() * Operand::row_bytes(matrix.kernel(), matrix.columns);
    const int waves = static_cast<int>(divide_up(input.rows * row_bytes, kWaveBytes));
    const int wave_rows = divide_up(input.rows, waves);

    for (int first = 0; first < input.rows; first += wave_rows) {
        const int rows = std::min(wave_rows, input.rows - first);
        run_wave({input, converted}, first, matrices, bias, output.row_range(first, rows));
    }
}

void LinearOp::run_wave(const InputRows& input, int first_row,
                        std::span<const Matrix* const> matrices, const Floats& bias,
                        const Floats& output) {
    machine_.workspace.clear();
    operands_.clear();
    for (const Matrix* matrix : matrices) {
        const PackedMatrix& packed = PackedMatrix::of(matrix);
        operands_.emplace_back(packed, output.rows,
                               TileRows::of(packed.kernel(), machine_.tiling.tile_rows),
                               machine_.workspace);
    }
    fill_all(operands_, machine_.pool,
             [&](int head, int row) { input.fill(operands_[head], row, first_row + row, head); });

    const OutputRuns runs(PackedMatrix::of(matrices.front()), output.heads, machine_);
    machine_.pool.run(output.heads * runs.count(), [&](int task, int /*thread*/) {
        const int head = task / runs.count();
        const int run = task % runs.count();
        const Operand& operand = operands_[head];
        const PackedMatrix& matrix = PackedMatrix::of(matrices[head]);

        for (int tile = 0; tile < operand.tiles(); ++tile) {
            const Rows out = {at(output, operand.first_row(tile), head).data(),
                              operand.rows_in(tile), output.row_stride};
            for (int column = runs.first(run); column < runs.end(run);
                 column += matrix.panel_width()) {
                multiply_panel(operand, tile, matrix, column, bias, out);
            }
        }
    });
}

void LinearOp::multiply_panel(const Operand& operand, int tile, const PackedMatrix& matrix,
                              int column, const Floats& bias, Rows out) const {
    const Panel panel = matrix.panel_at(column, machine_.tiling);
    const int width = std::min(matrix.panel_width(), matrix.rows - column);
    if (!bias && width == matrix.panel_width()) {
        operand.multiply(tile, panel, out.data + column, out.stride);
        return;
    }

    alignas(64) float products[kMaxTileRows][kBlock];
    operand.multiply(tile, panel, products[0], kBlock);
    for (int row = 0; row < out.count; ++row) {
        float* to = out.data + row * out.stride + column;
        if (bias) {
            std::transform(products[row], products[row] + width, &at(bias, 0)[column], to,
                           std::plus{});
        } else {
            std::copy_n(products[row], width, to);
        }
    }
}

}  // namespace halfbyte
