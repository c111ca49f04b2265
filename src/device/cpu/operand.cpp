#include "device/cpu/operand.h"

#include <algorithm>

#include "base/rounding.h"
#include "device/host/host_view.h"

namespace halfbyte {
namespace {

constexpr int kLeastTasksPerThread = 4;

// Converting fewer bytes than this takes less time than handing the work to other threads.
constexpr std::size_t kLeastSharedBytes = 16 << 10;

}  // namespace

std::size_t Operand::row_bytes(const ProductKernel& kernel, int columns) {
    return static_cast<std::size_t>(columns / kBlock) * kernel.block_bytes;
}

Operand::Operand(const ProductKernel& kernel, int rows, int columns, TileRows tile_rows,
                 std::byte* memory)
    : kernel_(&kernel),
      rows_(rows),
      row_step_(tile_rows.step),
      steps_(divide_up(rows, row_step_)),
      tiles_(divide_up(rows, tile_rows.most)),
      row_bytes_(row_bytes(kernel, columns)),
      data_(memory) {}

Operand::Operand(const PackedMatrix& matrix, int rows, TileRows tile_rows, Workspace& workspace)
    : Operand(matrix.kernel(), rows, matrix.columns, tile_rows,
              workspace.take<std::byte>(rows * row_bytes(matrix.kernel(), matrix.columns))) {}

Operand::Blocks Operand::blocks_of(int row) const {
    const int tile = ((row / row_step_ + 1) * tiles_ - 1) / steps_;
    const int first = first_row(tile);
    const std::size_t block_bytes = kernel_->block_bytes;
    return {data_ + first * row_bytes_ + (row - first) * block_bytes, rows_in(tile) * block_bytes};
}

void Operand::set(int row, const float* values, int first_column, int columns) const {
    const Blocks blocks = blocks_of(row);
    kernel_->prepare(values, columns, blocks.first + first_column / kBlock * blocks.stride,
                     blocks.stride);
}

void Operand::copy(int row, const Operand& from, int from_row) const {
    const Blocks source = from.blocks_of(from_row);
    const Blocks target = blocks_of(row);
    kernel_->copy(source.first, source.stride, row_bytes_, target.first, target.stride);
}

InputRows::InputRows(const Floats& values, const op::Converted& converted)
    : values_(values),
      room_(converted.room),
      kernel_(converted.like == nullptr ? nullptr : &PackedMatrix::of(converted.like).kernel()) {}

Operand InputRows::converted(int row) const {
    return {*kernel_, 1, values_.width, {}, reinterpret_cast<std::byte*>(at(room_, row).data())};
}

void InputRows::convert(int row) const {
    if (kernel_ != nullptr) {
        converted(row).set(0, at(values_, row).data(), 0, values_.width);
    }
}

void InputRows::fill(const Operand& operand, int operand_row, int row, int head) const {
    if (kernel_ == operand.kernel()) {
        operand.copy(operand_row, converted(row), 0);
        return;
    }
    // A head's rows are short and far apart, which the hardware's prefetcher cannot follow.
    if (values_.heads > 1 && row + 1 < values_.rows) {
        prefetch(at(values_, row + 1, head));
    }
    operand.set(operand_row, at(values_, row, head).data(), 0, values_.width);
}

void fill_all(std::span<const Operand> operands, ThreadPool& pool,
              FunctionRef<void(int operand, int row)> fill) {
    const int tiles = std::ranges::max(operands, {}, &Operand::tiles).tiles();
    const auto fill_tile = [&](int task, int /*thread*/) {
        const Operand& operand = operands[task / tiles];
        const int tile = task % tiles;
        for (int i = 0; tile < operand.tiles() && i < operand.rows_in(tile); ++i) {
            fill(task / tiles, operand.first_row(tile) + i);
        }
    };

    const int tasks = static_cast<int>(operands.size()) * tiles;
    if (operands.size() * operands.front().bytes() >= kLeastSharedBytes) {
        pool.run(tasks, fill_tile);
        return;
    }
    for (int task = 0; task < tasks; ++task) {
        fill_tile(task, 0);
    }
}

OutputRuns::OutputRuns(const PackedMatrix& matrix, int matrices, const Machine& machine)
    : outputs_(matrix.rows) {
    const std::size_t block_bytes = matrix.panel_bytes() * kBlock / matrix.panel_width();
    const int cached = static_cast<int>(machine.tiling.run_kib * std::size_t{1024} / block_bytes);
    const int shared_out =
        divide_up(outputs_, kBlock) * matrices / (kLeastTasksPerThread * machine.pool.threads());
    length_ = kBlock * std::max(1, std::min(cached, shared_out));
}

}  // namespace halfbyte
