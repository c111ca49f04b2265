#include "backends/cpu/operand.h"

#include <algorithm>

namespace halfbyte {
namespace {

// A run's weights stay in the second-level cache while every tile of rows passes by them.
constexpr std::size_t kRunBytes = 192 << 10;
constexpr int kLeastTasksPerThread = 4;

}  // namespace

std::size_t Operand::row_bytes(const PackedMatrix& matrix) {
    return static_cast<std::size_t>(matrix.columns / kBlock) * matrix.kernel().block_bytes;
}

Operand::Operand(const InputRows& input, const PackedMatrix& matrix, Workspace& workspace)
    : input_(input),
      kernel_(&matrix.kernel()),
      columns_(matrix.columns),
      tiles_(divide_up(input.count, kernel_->tile_rows)),
      row_bytes_(row_bytes(matrix)),
      data_(workspace.take<std::byte>(input.count * row_bytes_)) {}

void Operand::prepare(int tile) const {
    const int first = first_row(tile);
    const std::size_t rows = first_row(tile + 1) - first;
    for (std::size_t i = 0; i < rows; ++i) {
        const std::int64_t row = input_.indices != nullptr ? input_.indices[first + i] : first + i;
        kernel_->prepare(input_.data + row * input_.stride, columns_,
                         data_ + first * row_bytes_ + i * kernel_->block_bytes,
                         rows * kernel_->block_bytes);
    }
}

void prepare_all(std::span<const Operand> operands, ThreadPool& pool) {
    const int most_tiles = std::ranges::max(operands, {}, &Operand::tiles).tiles();
    const int count = static_cast<int>(operands.size());
    const int shares =
        std::min(most_tiles, divide_up(kLeastTasksPerThread * pool.threads(), count));

    pool.run(count * shares, [&](int task, int /*thread*/) {
        const Operand& operand = operands[task / shares];
        for (int tile = task % shares; tile < operand.tiles(); tile += shares) {
            operand.prepare(tile);
        }
    });
}

PanelRuns::PanelRuns(const PackedMatrix& matrix, int matrices, const ThreadPool& pool)
    : panels_(matrix.panels()) {
    const int cached = static_cast<int>(kRunBytes / matrix.panel_bytes());
    const int shared_out = panels_ * matrices / (kLeastTasksPerThread * pool.threads());
    length_ = std::max(1, std::min(cached, shared_out));
}

}  // namespace halfbyte
