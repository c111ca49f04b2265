#pragma once

// One wave's part of a block's results: it reads operands from a stage, and adds their products.

#include "device/gpu/kernels/amd/stage.h"
#include "device/gpu/kernels/job.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::gemm {

template <Shape kShape>
class WaveTile {
    using Layout = Stage<kShape>;
    static constexpr Reader kReader = kShape.reader;
    static constexpr int kRows = kShape.rows / kShape.row_waves;
    static constexpr int kRowTiles = divide_up(kRows, kTile);
    static constexpr int kTilesInWord = kShape.tiles_in_word();

public:
    static constexpr int kTiles = kShape.tiles() / kShape.output_waves;
    static constexpr int kWords = divide_up(kTiles, kTilesInWord);
    static_assert(kWords == 1 || kTilesInWord == tiles_in_word_of(kReader));

    // The instructions of a step: its reads, and those that multiply one tile.
    static constexpr int kReads =
        kTiles * run_chunks_of(kReader) + (kShape.has_weight_scales() ? kWords : 0) +
        kRowTiles * (Input<kReader>::kChunks + (kShape.has_input_scales() ? 1 : 0));
    static constexpr int kTileProducts =
        kRowTiles * (input_of(kReader) == Encoding::bf16
                         ? Input<kReader>::kChunks * kInstructionsInBf16Product
                         : 1);

    /// Of one step, in registers.
    struct Operands {
        std::array<Run<kReader>, kTiles> weights;
        std::array<WeightScales<kReader>, kWords> scales;
        std::array<Input<kReader>, kRowTiles> inputs;
    };

    HALFBYTE_DEVICE explicit WaveTile(const Job& job)
        : first_row_(own_wave<kShape>() / kShape.output_waves * kRows),
          first_tile_(own_wave<kShape>() % kShape.output_waves * kTiles),
          first_in_word_(kTiles >= kTilesInWord && kTilesInWord == tiles_in_word_of(kReader)
                             ? 0
                             : job.tile_in_weight(first_tile_)),
          has_work_(first_row_ < job.rows) {}

    HALFBYTE_DEVICE bool has_work() const { return has_work_; }

    HALFBYTE_DEVICE Operands read(const std::byte* stage, int step) const {
        Operands operands = {};
#pragma unroll
        for (int i = 0; i < kRowTiles; ++i) {
            operands.inputs[i] = read_input(stage, step, i);
        }
        if constexpr (kShape.has_weight_scales()) {
#pragma unroll
            for (int i = 0; i < kWords; ++i) {
                operands.scales[i] = isa::read_shared<WeightScales<kReader>>(
                    stage + Layout::kWeightScales +
                    (first_tile_ / kTilesInWord + i) * Layout::kScaleGroupBytes +
                    step * kWaveWordBytes + weight_scale_word<kReader>() * kWordBytes);
            }
        }
#pragma unroll
        for (int i = 0; i < kTiles * run_chunks_of(kReader); ++i) {
            const int tile = i / run_chunks_of(kReader);
            const int chunk = i % run_chunks_of(kReader);
            operands.weights[tile][chunk] = isa::read_shared<Words>(
                stage + (first_tile_ + tile) * Layout::kTileBytes + step * step_bytes_of(kReader) +
                (chunk * kRuns + lane()) * kChunkBytes);
        }
        return operands;
    }

    /// For a step that has only so many `columns`. Past them the weights are zeros, but the bytes
    /// after a row's last scale may be NaNs.
    static HALFBYTE_DEVICE void clear_scales_past(int columns, Operands& operands) {
        const int blocks = lesser(columns / kMxBlock, kWordBytes);
#pragma unroll
        for (Input<kReader>& input : operands.inputs) {
            input.scales &= ~Word{0} >> (8 * (kWordBytes - blocks));
        }
    }

    HALFBYTE_DEVICE void multiply(const Operands& operands, int tile) {
        WeightScales<kReader> scales = operands.scales[tile / kTilesInWord];
        if constexpr (tiles_in_word_of(kReader) > 1) {
            scales = scale_in_word<kReader>(scales, first_in_word_);
        }
        add_step<kReader>(operands.weights[tile], scales, tile % kTilesInWord, operands.inputs,
                          sums_[tile]);
    }

    template <Shape kGuest>
    HALFBYTE_DEVICE void take_sums(const WaveTile<kGuest>& guest, int part) {
#pragma unroll
        for (int tile = 0; tile < WaveTile<kGuest>::kTiles; ++tile) {
            sums_[part * WaveTile<kGuest>::kTiles + tile] = guest.sums_[tile];
        }
    }

    /// Those of the block's rows from `first` that the wave has, and `slice` has room for.
    template <std::size_t kSliceRows, class Row>
    HALFBYTE_DEVICE void write_sums(int first, std::array<Row, kSliceRows>& slice) const {
#pragma unroll
        for (int i = 0; i < kRowTiles; ++i) {
            const int row = first_row_ + i * kTile - first;
            if (has_work_ && row >= 0 && row < int{kSliceRows} && sum_column(0) < kRows) {
#pragma unroll
                for (int tile = 0; tile < kTiles; ++tile) {
                    const int column = (first_tile_ + tile) * kTile + sum_row(0);
                    *reinterpret_cast<Sums*>(&slice[row + sum_column(0)][column]) = sums_[tile][i];
                }
            }
        }
    }

private:
    template <Shape>
    friend class WaveTile;

    /// A block of 8 rows gives each to the instruction twice.
    HALFBYTE_DEVICE Input<kReader> read_input(const std::byte* stage, int step,
                                              int row_tile) const {
        const int own = held_row(0) % kRows;
        const int row = first_row_ + own;
        Input<kReader> input = {};
#pragma unroll
        for (int i = 0; i < Input<kReader>::kChunks; ++i) {
            const int chunk =
                step * (Input<kReader>::kStepBytes / kChunkBytes) + input_chunk<kReader>(i);
            const std::byte* first =
                stage + (Layout::input_line(0, row) +
                         Layout::slot_of(chunk % kLineChunks, own) * kChunkBytes);
            input.chunks[i] = isa::read_shared<Words>(
                first + (chunk / kLineChunks * kShape.rows + row_tile * kTile) * kLineBytes);
        }
        if constexpr (kShape.has_input_scales()) {
            const std::byte* first =
                stage + (Layout::kInputScales + row * kShape.steps() * kWordBytes);
            input.scales = isa::read_shared<Word>(
                first + (row_tile * kTile * kShape.steps() + step) * kWordBytes);
        }
        return input;
    }

    int first_row_;
    int first_tile_;
    int first_in_word_;  // a tile whose scale lies where the wave's first one's does
    bool has_work_;
    std::array<std::array<Sums, kRowTiles>, kTiles> sums_ = {};
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::gemm
