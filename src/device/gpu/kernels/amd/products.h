#pragma once

// Linear layers, the heads' matrices and both stages of MoE, on AMD's chips.
//
// Every result is one chain of the same matrix instruction, in rising order along K. So all the
// shapes of a reader give the same bits.

#include "device/gpu/kernels/amd/block_order.h"
#include "device/gpu/kernels/amd/pipeline.h"
#include "device/gpu/kernels/guest.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::gemm {

template <Shape kShape>
union alignas(kLineBytes) Shared {
    static constexpr Tile kBlockTile = {kShape.reader, kShape.rows, kShape.outputs, kShape.stages};
    static constexpr int kBlockThreads = kShape.waves() * kLanes;
    static constexpr int kRingBytes = kShape.stages * Stage<kShape>::kBytes;

    // Two waves on each SIMD leave a lane 256 registers. Small shapes need fewer, and fit more.
    static constexpr int kResidentBlocks =
        std::min(kSharedBytesOfUnit / kRingBytes, 8 / kShape.waves());

    /// The sums leave through the ring's memory, so many rows at a time.
    static constexpr int kSliceRows = [] {
        int rows = kShape.rows;
        while (rows * sizeof(SharedSums<1, kShape.tiles()>) + kShape.rows * sizeof(int) >
               kRingBytes) {
            rows /= 2;
        }
        return rows;
    }();

    struct Results {
        SharedSums<kSliceRows, kShape.tiles()> sums;
        std::array<int, kShape.rows> output_rows;
    };

    std::array<std::byte, kRingBytes> ring;
    Results results;
};

/// A thread keeps to one piece of the columns, so neighbouring lanes write whole lines.
template <Shape kShape>
HALFBYTE_DEVICE void finish_slice(const Job& job, int first,
                                  const typename Shared<kShape>::Results& results) {
    constexpr int kPieces = kShape.outputs / kPiece;
    const bool is_fused = job.product.gating == Gating::fused;
    const int halving = is_fused ? 1 : 0;
    const int column = (thread() & ((kPieces >> halving) - 1)) * kPiece;
    const int rows = lesser(+Shared<kShape>::kSliceRows, job.rows - first);

#pragma unroll 1
    for (int i = thread() << halving; i - (lane() << halving) < rows * kPieces;
         i += Shared<kShape>::kBlockThreads << halving) {
        const int row = lesser(i / kPieces, rows - 1);
        const float* sums = &results.sums[row][column];
        job.finish_output(results.output_rows[first + row], column, shared_piece(sums),
                          is_fused ? shared_piece(sums + kShape.outputs / 2) : Piece{},
                          i < rows * kPieces);
    }
}

/// `add_up` fills a wave's tile with its sums.
template <Shape kShape, class AddUp>
HALFBYTE_DEVICE void run_job(const Job& job, Shared<kShape>& shared, const AddUp& add_up) {
    if (job.is_idle) {
        return;
    }
    const int output_row = job.output_row(thread());  // now, so that no store waits for it
    WaveTile<kShape> tile(job);
    add_up(tile);

#pragma unroll 1
    for (int first = 0; first < job.rows; first += Shared<kShape>::kSliceRows) {
        isa::barrier_between_stages();
        if (thread() < kShape.rows) {
            shared.results.output_rows[thread()] = output_row;
        }
        tile.write_sums(first, shared.results.sums);
        isa::barrier_between_stages();
        finish_slice<kShape>(job, first, shared.results);
    }
}

template <Shape kShape>
HALFBYTE_DEVICE void multiply(const Multiply& args, Shared<kShape>& shared) {
    constexpr Tile kOwn = Shared<kShape>::kBlockTile;
    const Job job(args, kOwn, place_of_block(args, kOwn));
    run_job<kShape>(job, shared, [&](WaveTile<kShape>& tile) {
        Pipeline<kShape>(job, shared.ring.data(), tile).run();
    });
}

/// A guest's sums end in the host's registers, so the two share the code that writes results.
template <Shape kHost, int kParts, int kDepth, int kStages,
          Shape kGuest = guest_of(kHost, kParts, kDepth, kStages)>
HALFBYTE_DEVICE void multiply_with_guest(const Multiply& args,
                                         SharedWithGuest<Shared<kHost>, Shared<kGuest>>& shared) {
    constexpr Tile kOwn = SharedWithGuest<Shared<kHost>, Shared<kGuest>>::kBlockTile;
    const Job job(args, kOwn, place_of_block(args, kOwn));
    run_job<kHost>(job, shared.host, [&](WaveTile<kHost>& tile) {
        if (!job.is_guest) {
            Pipeline<kHost>(job, shared.host.ring.data(), tile).run();
            return;
        }
#pragma unroll
        for (int part = 0; part < kGuest.parts; ++part) {
            if (part > 0) {
                isa::barrier_between_stages();
            }
            WaveTile<kGuest> guest(job);
            Pipeline<kGuest>(job, shared.guest.ring.data(), guest, part).run();
            tile.take_sums(guest, part);
        }
    });
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::gemm
