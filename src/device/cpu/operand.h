#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/rounding.h"
#include "device/cpu/machine.h"
#include "device/cpu/packed_matrix.h"
#include "device/ops.h"

namespace halfbyte {

/// How many rows a tile has. Operands with the same have the same tiles.
struct TileRows {
    int most = 1;
    int step = 1;

    /// The most that this kernel takes, up to `limit`.
    static TileRows of(const ProductKernel& kernel, int limit = kMaxTileRows) {
        const int most = std::min(limit, kernel.tile_rows);
        return {most, most % kernel.row_step == 0 ? kernel.row_step : 1};
    }
};

/// Input rows, converted and tiled for one product kernel. A tile holds the first block of each of
/// its rows, then the second of each, and so on.
class Operand {
public:
    /// What each row takes of `memory`.
    static std::size_t row_bytes(const ProductKernel& kernel, int columns);

    Operand(const ProductKernel& kernel, int rows, int columns, TileRows tile_rows,
            std::byte* memory);
    Operand(const PackedMatrix& matrix, int rows, TileRows tile_rows, Workspace& workspace);

    const ProductKernel* kernel() const { return kernel_; }
    int rows() const { return rows_; }
    std::size_t bytes() const { return rows_ * row_bytes_; }
    int tiles() const { return tiles_; }

    /// Rows are spread evenly, so that no tile is left with too few to keep the CPU busy.
    int first_row(int tile) const { return std::min(rows_, tile * steps_ / tiles_ * row_step_); }
    int rows_in(int tile) const { return first_row(tile + 1) - first_row(tile); }

    /// Converts some of the columns of one row.
    void set(int row, const float* values, int first_column, int columns) const;

    /// Copies a row that another operand for the same kernel has converted.
    void copy(int row, const Operand& from, int from_row) const;

    /// Writes a row of products for each of the tile's rows, `stride` floats apart.
    void multiply(int tile, const Panel& panel, float* out, std::ptrdiff_t stride) const {
        kernel_->multiply(panel, data_ + first_row(tile) * row_bytes_, rows_in(tile), out, stride);
    }

    /// The same for all rows.
    void multiply(const Panel& panel, float* out, std::ptrdiff_t stride) const {
        for (int tile = 0; tile < tiles_; ++tile) {
            multiply(tile, panel, out + first_row(tile) * stride, stride);
        }
    }

private:
    struct Blocks {
        std::byte* first;
        std::size_t stride;
    };

    Blocks blocks_of(int row) const;

    const ProductKernel* kernel_;
    int rows_;
    int row_step_;
    int steps_;
    int tiles_;
    std::size_t row_bytes_;
    std::byte* data_;
};

/// Rows of floats, which a norm may have converted already.
class InputRows {
public:
    InputRows(const Floats& values, const op::Converted& converted);

    /// For the norm: converts one row into the room beside it, if it was asked to.
    void convert(int row) const;

    /// Puts one head of a row into an operand.
    void fill(const Operand& operand, int operand_row, int row, int head = 0) const;

private:
    /// Each row has its own, so that any range of the rows can be converted alone.
    Operand converted(int row) const;

    Floats values_;
    Floats room_;
    const ProductKernel* kernel_;  // that the room is for, if any
};

/// Calls `fill(operand, row)` for every row of every operand, a whole tile on one thread.
void fill_all(std::span<const Operand> operands, ThreadPool& pool,
              FunctionRef<void(int operand, int row)> fill);

/// Cuts the outputs of some like matrices into runs of whole blocks, one for each task.
class OutputRuns {
public:
    OutputRuns(const PackedMatrix& matrix, int matrices, const Machine& machine);

    int count() const { return divide_up(outputs_, length_); }
    int first(int run) const { return run * length_; }
    int end(int run) const { return std::min(outputs_, first(run + 1)); }

private:
    int outputs_;
    int length_;
};

}  // namespace halfbyte
