#pragma once

// Linear layers, the heads' matrices and both stages of MoE, on AMD's chips.
//
// A weight's steps are cut into `kWaves` segments. Each is summed from zero by the same matrix
// instruction, and the segments are added in order. Both kernels do so, and give the same bits.

#include "base/rounding.h"
#include "device/gpu/kernels/amd/readers.h"
#include "device/gpu/kernels/job.h"

#ifdef HALFBYTE_CHIP_HAS_FP4
#include "device/gpu/kernels/amd/scaled_reader.h"
#endif

namespace halfbyte::gpu::HALFBYTE_CHIP {

inline constexpr int kMostSplitTiles = 4;
inline constexpr int kStagedTiles = 8;
inline constexpr int kMostStagedRows = 64;

HALFBYTE_DEVICE Grid place_of_block(const Multiply& /*args*/, Tile /*tile*/) {
    return block();
}

HALFBYTE_DEVICE int segment_steps(const Job& job) {
    return divide_up(steps_of(job.product.weight), kWaves);
}

/// One step of an encoded row. Past the last column it reads as zeros.
template <Encoding kEncoding>
struct RowStep {
    static constexpr int kBytes = encoded_value_bytes(kEncoding, kStep);
    static constexpr int kChunks = kBytes / sizeof(Words);

    HALFBYTE_DEVICE Words chunk(int index) const {
        const int offset = step * kBytes + index * static_cast<int>(sizeof(Words));
        return offset < encoded_value_bytes(kEncoding, columns) ? load<Words>(row + offset)
                                                                : Words{};
    }

    HALFBYTE_DEVICE Word scale(int index) const {
        const int which = step * (kStep / kMxBlock) + index;
        const std::byte* scales = row + encoded_value_bytes(kEncoding, columns);
        return which * kMxBlock < columns ? load<std::uint8_t>(scales + which) : 127;
    }

    const std::byte* row;
    int columns;
    int step;
};

template <Reader kReader>
struct alignas(Words) SplitShared {
    static constexpr Tile kBlockTile = {kReader, kTile, kMostSplitTiles* kTile, 1};

    std::array<SharedSums<kTile, kMostSplitTiles>, kWaves> segments;
};

template <Encoding kEncoding>
struct DirectInput {
    HALFBYTE_DEVICE Words chunk(int held, int index) const {
        return RowStep<kEncoding>{rows[held], columns, step}.chunk(index);
    }

    HALFBYTE_DEVICE Word scale(int index) const {
        return RowStep<kEncoding>{rows[0], columns, step}.scale(index);
    }

    std::array<const std::byte*, kHeld> rows;
    int columns;
    int step;
};

/// For up to 16 rows, where only the weights' bytes count. Each wave streams one segment from
/// memory into the matrix instruction, with several loads in flight.
template <Reader kReader>
HALFBYTE_DEVICE void multiply_split(const Multiply& args, SplitShared<kReader>& shared) {
    using Feeder = Feed<kReader>;
    constexpr int kAhead = divide_up(4, kHeld * chunks_of(kReader));

    const Job job(args, shared.kBlockTile, block());
    if (job.is_idle) {
        return;
    }
    const int first = wave() * segment_steps(job);
    const int end = lesser(first + segment_steps(job), steps_of(job.product.weight));
    DirectInput<Feeder::kInput> input = {.columns = job.product.weight.columns};
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
        input.rows[i] = job.input_row(held_row(i));
    }

    for (int tile = 0; tile < kMostSplitTiles; ++tile) {
        const Weight weight = job.weight_of(tile);
        Sums sums = {};
        for (int step = first; step < end; step += kAhead) {
            std::array<HeldRuns<kReader>, kAhead> runs = {};
#pragma unroll
            for (int i = 0; i < kAhead; ++i) {
                runs[i] =
                    load_held<kReader>(weight, job.tile_in_weight(tile), lesser(step + i, end - 1));
            }
#pragma unroll
            for (int i = 0; i < kAhead; ++i) {
                input.step = step + i;
                if (input.step < end) {
#pragma unroll
                    for (int part = 0; part < Feeder::kParts; ++part) {
                        Feeder::multiply(Feeder::left(runs[i], part), Feeder::right(input, part),
                                         sums);
                    }
                }
            }
        }
#pragma unroll
        for (int i = 0; i < kSums; ++i) {
            shared.segments[wave()][sum_column(i)][tile * kTile + sum_row(i)] = sums[i];
        }
    }
    barrier();

    job.finish(0, job.rows, [&](int row, int column) {
        Piece total = {};
        for (const auto& segment : shared.segments) {
            add_to(total, shared_piece(&segment[row][column]));
        }
        return total;
    });
}

/// One step of a block's rows. The last chunk of a row holds its scales, one to a word.
using StagedRow = std::array<Words, RowStep<Encoding::bf16>::kChunks + 1>;
using Stage = std::array<StagedRow, kMostStagedRows>;

template <Reader kReader>
union StagedShared {
    static constexpr Tile kBlockTile = {kReader, kMostStagedRows, kStagedTiles* kTile, 2};

    std::array<Stage, 2> stages;
    SharedSums<kMostStagedRows, kStagedTiles> sums;
};

struct StagedInput {
    HALFBYTE_DEVICE Words chunk(int held, int index) const { return rows[held_row(held)][index]; }

    HALFBYTE_DEVICE Word scale(int index) const {
        return reinterpret_cast<const Word*>(&rows[held_row(0)].back())[index];
    }

    const StagedRow* rows;
};

/// A thread's share of a stage, on its way from memory.
template <Encoding kEncoding>
class StageCarrier {
public:
    HALFBYTE_DEVICE explicit StageCarrier(const Job& job)
        : source_{job.input_row(row()), job.product.weight.columns, 0},
          needed_(row() < round_up(job.rows, kTile)) {}

    HALFBYTE_DEVICE void fetch(int step) {
        source_.step = step;
        if (needed_) {
#pragma unroll
            for (int i = 0; i < kChunks; ++i) {
                chunks_[i] = source_.chunk(kSharers * i + place());
            }
            scale_ = kEncoding == Encoding::bf16 ? 0 : source_.scale(place());
        }
    }

    HALFBYTE_DEVICE void deliver(Stage& stage) const {
#pragma unroll
        for (int i = 0; i < kChunks; ++i) {
            stage[row()][kSharers * i + place()] = chunks_[i];
        }
        if constexpr (kEncoding != Encoding::bf16) {
            reinterpret_cast<Word*>(&stage[row()].back())[place()] = scale_;
        }
    }

private:
    static constexpr int kSharers = kThreads / kMostStagedRows;
    static constexpr int kChunks = RowStep<kEncoding>::kChunks / kSharers;

    static HALFBYTE_DEVICE int row() { return thread() / kSharers; }
    static HALFBYTE_DEVICE int place() { return thread() % kSharers; }

    RowStep<kEncoding> source_;
    bool needed_;
    std::array<Words, kChunks> chunks_ = {};
    Word scale_ = 0;
};

inline constexpr int kWaveTiles = kStagedTiles / kWaves;
inline constexpr int kRowTiles = kMostStagedRows / kTile;
using WaveSums = std::array<std::array<Sums, kRowTiles>, kWaveTiles>;

template <Reader kReader>
using WaveRuns = std::array<HeldRuns<kReader>, kWaveTiles>;

template <Reader kReader>
HALFBYTE_DEVICE WaveRuns<kReader> load_wave_runs(const Job& job, int step) {
    WaveRuns<kReader> runs = {};
#pragma unroll
    for (int i = 0; i < kWaveTiles; ++i) {
        const int tile = wave() * kWaveTiles + i;
        runs[i] = load_held<kReader>(job.weight_of(tile), job.tile_in_weight(tile), step);
    }
    return runs;
}

template <Reader kReader>
HALFBYTE_DEVICE void multiply_stage(const WaveRuns<kReader>& runs, const Stage& stage, int rows,
                                    WaveSums& sums) {
    using Feeder = Feed<kReader>;
#pragma unroll
    for (int part = 0; part < Feeder::kParts; ++part) {
        std::array<typename Feeder::Left, kWaveTiles> weights = {};
#pragma unroll
        for (int tile = 0; tile < kWaveTiles; ++tile) {
            weights[tile] = Feeder::left(runs[tile], part);
        }
#pragma unroll
        for (int row_tile = 0; row_tile < kRowTiles; ++row_tile) {
            if (row_tile * kTile < rows) {
                const auto values = Feeder::right(StagedInput{&stage[row_tile * kTile]}, part);
#pragma unroll
                for (int tile = 0; tile < kWaveTiles; ++tile) {
                    Feeder::multiply(weights[tile], values, sums[tile][row_tile]);
                }
            }
        }
    }
}

/// Calls `visit(tile, row tile, index)` for each of a lane's sums.
template <class Visit>
HALFBYTE_DEVICE void for_each_sum(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < kWaveTiles * kRowTiles * kSums; ++i) {
        visit(i / (kRowTiles * kSums), i / kSums % kRowTiles, i % kSums);
    }
}

/// For up to 64 rows, which pass through two stages in shared memory. Each wave has tiles of its
/// own. The next step's rows and weights are on their way while this one is multiplied.
template <Reader kReader>
HALFBYTE_DEVICE void multiply_staged(const Multiply& args, StagedShared<kReader>& shared) {
    const Job job(args, shared.kBlockTile, block());
    if (job.is_idle) {
        return;
    }
    const int steps = steps_of(job.product.weight);
    StageCarrier<Feed<kReader>::kInput> carrier(job);
    carrier.fetch(0);
    WaveRuns<kReader> next_runs = load_wave_runs<kReader>(job, 0);

    WaveSums totals = {};
    for (int first = 0; first < steps; first += segment_steps(job)) {
        WaveSums sums = {};
        for (int step = first; step < lesser(first + segment_steps(job), steps); ++step) {
            carrier.deliver(shared.stages[step % 2]);
            barrier();
            const WaveRuns<kReader> runs = next_runs;
            if (step + 1 < steps) {
                carrier.fetch(step + 1);
                next_runs = load_wave_runs<kReader>(job, step + 1);
            }
            multiply_stage<kReader>(runs, shared.stages[step % 2], job.rows, sums);
        }
        for_each_sum(
            [&](int tile, int rows, int i) { totals[tile][rows][i] += sums[tile][rows][i]; });
    }

    barrier();
    const int first_tile = wave() * kWaveTiles;
    for_each_sum([&](int tile, int rows, int i) {
        shared.sums[rows * kTile + sum_column(i)][(first_tile + tile) * kTile + sum_row(i)] =
            totals[tile][rows][i];
    });
    barrier();
    job.finish(0, job.rows,
               [&](int row, int column) { return shared_piece(&shared.sums[row][column]); });
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
