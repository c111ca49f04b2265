#pragma once

// The loop along K. Its operands pass through a ring of stages in shared memory, and a turn
// multiplies one stage. While a wave multiplies one batch of steps, it reads the next.

#include "device/gpu/kernels/amd/fetchers.h"
#include "device/gpu/kernels/amd/wave_tile.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::gemm {

template <Shape kShape>
class Pipeline {
public:
    HALFBYTE_DEVICE Pipeline(const Job& job, std::byte* ring, WaveTile<kShape>& tile, int part = 0)
        : weights_(job, part),
          inputs_(job),
          tile_(tile),
          ring_(ring),
          columns_(job.product.weight.columns),
          turns_(divide_up(columns_, kShape.depth)) {}

    HALFBYTE_DEVICE void run() {
#pragma unroll 1
        for (int turn = 0; turn < lesser(turns_, +kStages); ++turn) {
            weights_.fetch(turn, ring_ + turn * kStageBytes);
            inputs_.fetch(turn, ring_ + turn * kStageBytes);
        }
        if (turns_ > kStages && tile_.has_work()) {
            run_while_fetching<true>();
        } else if (turns_ > kStages) {
            run_while_fetching<false>();
        }
        run_last_turns();
    }

private:
    using Wave = WaveTile<kShape>;
    static constexpr int kStages = kShape.stages;
    static constexpr int kStageBytes = Stage<kShape>::kBytes;
    static constexpr int kStep = step_of(kShape.reader);
    static constexpr int kWeightLoads = WeightFetcher<kShape>::kLoads;
    static constexpr int kInputLoads = InputFetcher<kShape>::kLoads;
    static constexpr int kLoads = kWeightLoads + kInputLoads;

    static constexpr int kBatchSteps = divide_up(kShape.steps(), 2);
    static constexpr int kBatches = kShape.steps() / kBatchSteps;
    static constexpr int kBatchTiles = kBatchSteps * Wave::kTiles;
    static constexpr int kBatchReads = kBatchSteps * Wave::kReads;
    using Batch = std::array<typename Wave::Operands, kBatchSteps>;

    HALFBYTE_DEVICE std::byte* stage() const { return ring_ + place_; }

    HALFBYTE_DEVICE void advance() {
        place_ = place_ == (kStages - 1) * kStageBytes ? 0 : place_ + kStageBytes;
    }

    HALFBYTE_DEVICE Batch read(int batch) const {
        Batch operands = {};
#pragma unroll
        for (int i = 0; i < kBatchSteps; ++i) {
            operands[i] = tile_.read(stage(), batch * kBatchSteps + i);
        }
        return operands;
    }

    /// The tiles of all its steps, from `first` to `end`.
    HALFBYTE_DEVICE void multiply(const Batch& batch, int first = 0, int end = kBatchTiles) {
#pragma unroll
        for (int i = first; i < end; ++i) {
            tile_.multiply(batch[i / Wave::kTiles], i % Wave::kTiles);
        }
    }

    /// A stage is refilled as soon as its last batch is in registers, so even a ring of two always
    /// has loads in flight. That batch is multiplied meanwhile, half before the wait for the next
    /// stage and half after it.
    template <bool kMultiplies>
    HALFBYTE_DEVICE void run_while_fetching() {
        constexpr int kEarly = kMultiplies ? kBatchTiles / 2 : 0;
        constexpr int kAll = kMultiplies ? kBatchTiles : 0;

        isa::wait_for_loads<(kStages - 1) * kLoads>();
        isa::barrier_between_stages();
        Batch held = kMultiplies ? read(0) : Batch{};

#pragma unroll 1
        for (int ahead = kStages; ahead < turns_; ++ahead) {
            if constexpr (kMultiplies && kBatches == 2) {
                const Batch next = read(1);
                multiply(held);
                held = next;
                isa::interleave<kAll * Wave::kTileProducts, kBatchReads, 0>();
            }

            isa::barrier_between_stages();
            std::byte* refilled = stage();
            weights_.fetch(ahead, refilled);
            multiply(held, 0, kEarly);
            isa::interleave<kEarly * Wave::kTileProducts, 0, kWeightLoads>();

            isa::wait_for_loads<(kStages - 2) * kLoads + kWeightLoads>();
            isa::barrier_between_stages();
            advance();
            const Batch next = kMultiplies ? read(0) : Batch{};
            inputs_.fetch(ahead, refilled);
            multiply(held, kEarly, kAll);
            held = next;
            isa::interleave<(kAll - kEarly) * Wave::kTileProducts, kMultiplies ? kBatchReads : 0,
                            kInputLoads>();
        }
    }

    /// For all stages but the last `later`.
    template <int kMost = kStages - 1>
    static HALFBYTE_DEVICE void wait_for_stage(int later) {
        if (kMost == 0 || later == kMost) {
            isa::wait_for_loads<kMost * kLoads>();
        } else if constexpr (kMost > 0) {
            wait_for_stage<kMost - 1>(later);
        }
    }

    /// Their loads have all been made. Only the very last may be short of columns.
    HALFBYTE_DEVICE void run_last_turns() {
#pragma unroll 1
        for (int turn = greater(turns_ - kStages, 0); turn < turns_; ++turn) {
            wait_for_stage(turns_ - 1 - turn);
            isa::barrier_between_stages();
            if (tile_.has_work()) {
                multiply_columns(lesser(columns_ - turn * kShape.depth, kShape.depth));
            }
            advance();
        }
    }

    /// The first so many of the stage.
    HALFBYTE_DEVICE void multiply_columns(int columns) {
        int step = 0;
        if constexpr (kBatchSteps > 1) {
#pragma unroll 1
            for (int batch = 0; batch < columns / (kBatchSteps * kStep); ++batch) {
                const Batch operands = read(batch);
                isa::keep_schedule();
                multiply(operands);
                step += kBatchSteps;
            }
        }
#pragma unroll 1
        for (; step < kShape.steps() && step * kStep < columns; ++step) {
            Batch operands = {tile_.read(stage(), step)};
            Wave::clear_scales_past(columns - step * kStep, operands[0]);
            multiply(operands, 0, Wave::kTiles);
        }
    }

    WeightFetcher<kShape> weights_;
    InputFetcher<kShape> inputs_;
    Wave& tile_;
    std::byte* ring_;
    int columns_;
    int turns_;
    int place_ = 0;  // of the stage that is multiplied, in bytes
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::gemm
