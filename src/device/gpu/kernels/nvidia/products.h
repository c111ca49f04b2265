#pragma once

// Linear layers, the heads' matrices and both stages of MoE, on NVIDIA's chips.
//
// Each wave takes a tile of weights, which it unpacks into registers. The block's rows are the
// other operand, in shared memory. Both come there through a ring of stages, by asynchronous
// copies.

#include "base/rounding.h"
#include "device/gpu/kernels/job.h"
#include "device/gpu/kernels/nvidia/operands.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

inline constexpr int kPipedTiles = kWaves;
inline constexpr int kPipedOutputs = kPipedTiles * kTile;
inline constexpr int kSlabPieces = kSlab / kPiece;

/// A slab of each row. Piece p of row r is at p ^ r % 8, which spreads a column over the banks.
template <int kRows>
struct alignas(1024) RowSlabs {
    std::array<std::array<Words, kSlabPieces>, kRows> pieces;
};

template <Reader kReader, int kRows>
struct PipedShared {
    static constexpr bool kStartsEarly = true;
    static constexpr int kResidentBlocks = kRows <= 64 ? 2 : 1;

    // A stage has a fixed cost, which one slab of 4-bit weights and few rows is too little for.
    static constexpr int kSlabs = kRows <= 32 && chunks_of(kReader) == 1 ? 2 : 1;

    struct Slab {
        std::array<std::array<Words, kThreads>, chunks_of(kReader)> chunks;
        std::array<PairScales<kReader>, kThreads / 4> scales;
    };

    // With the rest, a block then fits Hopper's 227 KiB, or the 99 that every chip has.
    static constexpr int kRoom = (kResidentBlocks == 1 ? 224 : 97) << 10;
    static constexpr int kStages =
        std::min<int>(8, kRoom / (kSlabs * (sizeof(Slab) + sizeof(RowSlabs<kRows>))));

    static constexpr Tile kBlockTile = {kReader, kRows, kPipedOutputs, kStages};

    struct Ring {
        std::array<std::array<RowSlabs<kRows>, kSlabs>, kStages> rows;
        std::array<std::array<Slab, kSlabs>, kStages> weights;
        std::array<const Words*, kRows> sources;  // of the rows
    };

    union {
        Ring ring;
        SharedSums<kRows, kPipedTiles> sums;
    };
};

/// A thread's share of the ring. What lies past the last column arrives as zeros.
template <Reader kReader, int kRows>
class Pipe {
public:
    using Shared = PipedShared<kReader, kRows>;
    using Operands = std::array<Words, Shared::kSlabs * kSlabOperands>;

    HALFBYTE_DEVICE Pipe(const Job& job, int end_slab, Shared& shared)
        : shared_(shared),
          columns_(lesser(end_slab * kSlab, job.product.weight.columns)),
          rows_(job.rows) {
        const Weight weight = job.weight_of(wave());
        chunks_ = first_chunk<kReader>(weight, job.tile_in_weight(wave()), lane());
        scales_ = first_scales<kReader>(weight, job.tile_in_weight(wave()), lane() / 4);
        slab_scales_ = weight.column_scales;
        if (thread() < kRows) {
            shared.ring.sources[thread()] = reinterpret_cast<const Words*>(job.input_row(thread()));
        }
    }

    HALFBYTE_DEVICE void fetch_weights(int stage, int first_slab) const {
#pragma unroll
        for (int i = 0; i < Shared::kSlabs; ++i) {
            const int slab = first_slab + i;
            const bool reads = slab * kSlab < columns_;
            auto& to = shared_.ring.weights[stage][i];
#pragma unroll
            for (int chunk = 0; chunk < kChunks; ++chunk) {
                isa::copy_async<16>(&to.chunks[chunk][thread()],
                                    chunks_ + slab * kChunks * kLanes + chunk * kLanes, reads);
            }
            if constexpr (kReader != Reader::bf16) {
                if (thread() % 4 == 0) {
                    isa::copy_async<sizeof *scales_>(&to.scales[thread() / 4],
                                                     scales_ + slab * slab_scales_, reads);
                }
            }
        }
    }

    /// Rows past the last keep what was there, which reaches only their own sums.
    HALFBYTE_DEVICE void fetch_rows(int stage, int first_slab) const {
#pragma unroll
        for (int i = 0; i < Shared::kSlabs; ++i) {
            const int piece = (first_slab + i) * kSlabPieces + own_piece();
#pragma unroll
            for (int row = 0; row < kOwnRows; ++row) {
                if (own_row(row) < rows_) {
                    auto& to = shared_.ring.rows[stage][i].pieces[own_row(row)];
                    isa::copy_async<16>(&to[own_piece() ^ own_row(0) % 8],
                                        shared_.ring.sources[own_row(row)] + piece,
                                        piece * kPiece < columns_);
                }
            }
        }
    }

    HALFBYTE_DEVICE Operands unpack(int stage) const {
        Operands operands = {};
#pragma unroll
        for (int i = 0; i < Shared::kSlabs; ++i) {
            const auto& slab = shared_.ring.weights[stage][i];
            Run<kReader> run = {.scales = slab.scales[thread() / 4]};
#pragma unroll
            for (int chunk = 0; chunk < kChunks; ++chunk) {
                run.chunks[chunk] = slab.chunks[chunk][thread()];
            }
#pragma unroll
            for (int operand = 0; operand < kSlabOperands; ++operand) {
                operands[i * kSlabOperands + operand] = run.operand(operand);
            }
        }
        return operands;
    }

private:
    static constexpr int kChunks = chunks_of(kReader);
    static constexpr int kRowsAtOnce = kThreads / kSlabPieces;
    static constexpr int kOwnRows = divide_up(kRows, kRowsAtOnce);

    static HALFBYTE_DEVICE int own_piece() { return thread() % kSlabPieces; }
    static HALFBYTE_DEVICE int own_row(int i) { return thread() / kSlabPieces + i * kRowsAtOnce; }

    Shared& shared_;
    const Words* chunks_;
    const PairScales<kReader>* scales_;
    int slab_scales_;
    int columns_;
    int rows_;
};

/// Blocks that run at the same time take a patch of the results, so that L2 holds what they read.
HALFBYTE_DEVICE Grid place_of_block(const Multiply& args, Tile tile) {
    constexpr int kPatchHeight = 8;
    const Grid place = block();
    if (args.groups != nullptr) {
        return place;
    }
    const int top = place.y - place.y % kPatchHeight;
    const int height = lesser<int>(kPatchHeight, divide_up(args.rows, tile.rows) - top);
    const int turn = (place.y - top) * isa::blocks_in_x() + place.x;
    return {turn / height, top + turn % height, place.z};
}

template <int kRows>
struct Piped {
    /// Sum 4j + i of lane 4g + t is of the wave's output g + 8 * (i / 2) and row 8j + 2t + i % 2.
    using RowSums = std::array<float, kRows / 2>;

    template <Reader kReader>
    static HALFBYTE_DEVICE void multiply(const Multiply& args,
                                         PipedShared<kReader, kRows>& shared) {
        if (args.groups != nullptr) {
            isa::wait_for_earlier_kernels();
        }
        constexpr Tile kOwn = PipedShared<kReader, kRows>::kBlockTile;
        const Job job(args, kOwn, place_of_block(args, kOwn));
        if (job.is_idle) {
            isa::wait_for_earlier_kernels();  // the next kernel waits only for this one
            return;
        }
        const int end = slabs_of(job.product.weight);
        const RowSums totals = sum_slabs(Pipe(job, end, shared), 0, end, end, shared);

        barrier();
#pragma unroll
        for (int i = 0; i < kRows / 2; ++i) {
            shared.sums[i / 4 * 8 + lane() % 4 * 2 + i % 2]
                       [wave() * kTile + lane() / 4 + i / 2 % 2 * 8] = totals[i];
        }
        barrier();
        Job(args, kOwn, place_of_block(args, kOwn)).finish(0, kRows, [&](int row, int column) {
            return shared_piece(&shared.sums[row][column]);
        });
    }

private:
    /// While a stage is multiplied, the last one's place is filled again.
    template <Reader kReader>
    static HALFBYTE_DEVICE RowSums sum_slabs(const Pipe<kReader, kRows>& pipe, int first, int end,
                                             int segment_length,
                                             PipedShared<kReader, kRows>& shared) {
        constexpr int kSlabs = PipedShared<kReader, kRows>::kSlabs;
        constexpr int kStages = PipedShared<kReader, kRows>::kStages;
        static_assert(kStages >= 4 && sizeof shared <= (kRows <= 64 ? 99 : 227) << 10);

        for (int stage = 0; stage < kStages - 1 && first + stage * kSlabs < end; ++stage) {
            pipe.fetch_weights(stage, first + stage * kSlabs);
        }
        barrier();
        isa::wait_for_earlier_kernels();
        for (int stage = 0; stage < kStages - 1; ++stage) {
            if (first + stage * kSlabs < end) {
                pipe.fetch_rows(stage, first + stage * kSlabs);
            }
            isa::commit_copies();
        }
        wait_for_stage<kStages - 2>();

        auto operands = pipe.unpack(0);
        RowSums sums = {};
        RowSums totals = {};
        int stage = 0;
        for (int start = first; start < end; start += segment_length) {
#pragma unroll 1
            for (int slab = start; slab < lesser(start + segment_length, end); slab += kSlabs) {
                isa::begin_products();
#pragma unroll
                for (int i = 0; i < kSlabs * kSlabOperands; ++i) {
                    isa::multiply_async(operands[i], &shared.ring.rows[stage][i / kSlabOperands],
                                        i % kSlabOperands, sums, slab > start || i > 0);
                }
                isa::commit_products();

                wait_for_stage<kStages - 3>();
                if (const int ahead = slab + (kStages - 1) * kSlabs; ahead < end) {
                    const int last_stage = stage == 0 ? kStages - 1 : stage - 1;
                    pipe.fetch_weights(last_stage, ahead);
                    pipe.fetch_rows(last_stage, ahead);
                }
                isa::commit_copies();

                stage = stage + 1 == kStages ? 0 : stage + 1;
                isa::wait_for_products(sums);
                operands = pipe.unpack(stage);
            }
#pragma unroll
            for (int i = 0; i < kRows / 2; ++i) {
                totals[i] += sums[i];
            }
        }
        return totals;
    }

    template <int kLeftInFlight>
    static HALFBYTE_DEVICE void wait_for_stage() {
        isa::wait_for_copies<kLeftInFlight>();
        isa::show_to_products();
        barrier();
    }
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
