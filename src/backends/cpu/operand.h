#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/workspace.h"

namespace halfbyte {

/// Where the input rows of a product come from.
struct InputRows {
    const float* data = nullptr;
    std::int64_t stride = 0;
    int count = 0;
    const std::int32_t* indices = nullptr;  // optional: row i is `indices[i]`
};

/// Input rows, converted and tiled for the kernel of one matrix.
class Operand {
public:
    /// What each input row takes of the workspace.
    static std::size_t row_bytes(const PackedMatrix& matrix);

    Operand(const InputRows& input, const PackedMatrix& matrix, Workspace& workspace);

    bool suits(const PackedMatrix& matrix) const { return kernel_ == &matrix.kernel(); }
    int tiles() const { return tiles_; }

    void prepare(int tile) const;

    /// Multiplies by a run of panels, and calls `use(row, first column, products)` for each row of
    /// each panel.
    template <class Use>
    void multiply(const PackedMatrix& matrix, int first_panel, int end_panel,
                  const Use& use) const {
        alignas(64) float products[kMaxTileRows * kMaxPanelWidth];
        const int width = matrix.panel_width();
        for (int tile = 0; tile < tiles_; ++tile) {
            const int first = first_row(tile);
            const int rows = first_row(tile + 1) - first;
            for (int panel = first_panel; panel < end_panel; ++panel) {
                kernel_->multiply(matrix.panel(panel), data_ + first * row_bytes_, rows, products);
                for (int row = 0; row < rows; ++row) {
                    use(first + row, panel * width, products + row * width);
                }
            }
        }
    }

private:
    /// Rows are spread evenly, so that no tile is left with too few to keep the CPU busy.
    int first_row(int tile) const { return tile * input_.count / tiles_; }

    InputRows input_;
    const ProductKernel* kernel_;
    int columns_;
    int tiles_;
    std::size_t row_bytes_;
    std::byte* data_;
};

void prepare_all(std::span<const Operand> operands, ThreadPool& pool);

/// Cuts the panels of some like matrices into runs, one for each task.
class PanelRuns {
public:
    PanelRuns(const PackedMatrix& matrix, int matrices, const ThreadPool& pool);

    int count() const { return divide_up(panels_, length_); }
    int first(int run) const { return run * length_; }
    int end(int run) const { return std::min(panels_, first(run + 1)); }

private:
    int panels_;
    int length_;
};

}  // namespace halfbyte
