#pragma once

// The shared memory of a product: a ring of stages, which one warpgroup fills and others multiply.

#include "base/rounding.h"
#include "device/gpu/kernels/job.h"
#include "device/gpu/kernels/nvidia/operands.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::piped {

inline constexpr int kWarpgroupWaves = 4;
inline constexpr int kLoadingThreads = kWarpgroupWaves * kLanes;
inline constexpr int kSlabPieces = kSlab / kPiece;
inline constexpr int kRowPairs = kTile / 2;

template <Reader kItsReader, int kItsRows, int kOutputs, int kItsSlabs, int kItsStages>
struct Shared {
    static constexpr Reader kReader = kItsReader;
    static constexpr int kRows = kItsRows;
    static constexpr int kTiles = kOutputs / kTile;
    static constexpr int kSlabs = kItsSlabs;  // in a stage
    static constexpr int kStages = kItsStages;

    /// A wave multiplies a tile. `wgmma` takes four waves, so a narrow block has spare ones.
    static constexpr int kMultiplyingWaves = round_up(kTiles, kWarpgroupWaves);

    /// The loading waves that copy tiles.
    static constexpr int kCopyingWaves = std::min(kTiles, kWarpgroupWaves);

    static constexpr Tile kBlockTile = {kReader, kRows, kOutputs, kStages};
    static constexpr int kBlockThreads = kMultiplyingWaves * kLanes + kLoadingThreads;
    static constexpr bool kStartsEarly = true;

    /// A slab of a row. Its piece p is at p ^ row % 8, which spreads a column over the banks.
    using Line = std::array<Words, kSlabPieces>;
    using Slab = std::array<std::array<Words, kLanes>, chunks_of(kReader)>;
    using SlabScales = std::array<PairScales<kReader>, kRowPairs>;

    template <class Part>
    using OfTiles = std::array<std::array<Part, kSlabs>, kTiles>;

    struct Ring {
        alignas(1024) std::array<std::array<Line, kSlabs * kRows>, kStages> lines;  // slab by slab
        std::array<OfTiles<Slab>, kStages> weights;
        std::array<OfTiles<SlabScales>, kReader == Reader::bf16 ? 0 : kStages> scales;
    };

    /// While one block starts or ends, another keeps the chip busy.
    static constexpr int kResidentBlocks = sizeof(Ring) < 99 << 10 ? 2 : 1;

    HALFBYTE_DEVICE void open_barriers() {
#pragma unroll
        for (int stage = 0; stage < kStages; ++stage) {
            isa::open_barrier(filled[stage], kLoadingThreads + kCopyingWaves);
            isa::open_barrier(emptied[stage], kMultiplyingWaves);
        }
        isa::open_barrier(multiplied, kMultiplyingWaves);
    }

    HALFBYTE_DEVICE void close_barriers() {
#pragma unroll
        for (int stage = 0; stage < kStages; ++stage) {
            isa::close_barrier(filled[stage]);
            isa::close_barrier(emptied[stage]);
        }
        isa::close_barrier(multiplied);
    }

    union {
        Ring ring;
        SharedSums<kRows, kTiles> sums;
    };

    // A phase of each ends once in a round of the ring.
    std::array<isa::Mbarrier, kStages> filled;
    std::array<isa::Mbarrier, kStages> emptied;

    isa::Mbarrier multiplied;  // and so the sums may take the ring's place

    /// The block's job is made anew from it, since the main loop has no registers to keep that in.
    Grid place;
};

/// A place in the ring, and whether the round is an odd one.
template <int kStages>
struct Cursor {
    HALFBYTE_DEVICE void advance() {
        if (++stage == kStages) {
            stage = 0;
            parity ^= 1;
        }
    }

    int stage = 0;
    int parity = 0;
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::piped
