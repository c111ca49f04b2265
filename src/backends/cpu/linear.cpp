#include "backends/cpu/linear.h"

#include <algorithm>

#include "backends/host/host_view.h"

namespace halfbyte {

void LinearOp::run(const Floats& input, std::span<const Matrix* const> matrices, const Floats& bias,
                   const Floats& output) {
    const std::size_t row_bytes =
        matrices.size() * Operand::row_bytes(PackedMatrix::of(matrices.front()));
    const int waves = static_cast<int>(divide_up(input.rows * row_bytes, kWaveBytes));
    const int wave_rows = divide_up(input.rows, waves);

    for (int first = 0; first < input.rows; first += wave_rows) {
        const int rows = std::min(wave_rows, input.rows - first);
        run_wave(input.row_range(first, rows), matrices, bias, output.row_range(first, rows));
    }
}

void LinearOp::run_wave(const Floats& input, std::span<const Matrix* const> matrices,
                        const Floats& bias, const Floats& output) {
    machine_.workspace.clear();
    operands_.clear();
    for (int head = 0; head < input.heads; ++head) {
        operands_.emplace_back(InputRows{at(input, 0, head).data(), input.row_stride, input.rows},
                               PackedMatrix::of(matrices[head]), machine_.workspace);
    }
    prepare_all(operands_, machine_.pool);

    const PanelRuns runs(PackedMatrix::of(matrices.front()), input.heads, machine_.pool);
    machine_.pool.run(input.heads * runs.count(), [&](int task, int /*thread*/) {
        const int head = task / runs.count();
        const int run = task % runs.count();
        const PackedMatrix& matrix = PackedMatrix::of(matrices[head]);

        const auto write = [&](int row, int column, const float* products) {
            const float* end = products + std::min(matrix.panel_width(), matrix.rows - column);
            float* out = &at(output, row, head)[column];
            if (bias) {
                std::transform(products, end, &at(bias, 0)[column], out, std::plus{});
            } else {
                std::copy(products, end, out);
            }
        };
        operands_[head].multiply(matrix, runs.first(run), runs.end(run), write);
    });
}

}  // namespace halfbyte
