#pragma once

// The warpgroup that fills a product's ring.
//
// A tile's slabs lie in memory as the ring holds them, so one bulk copy brings them. Rows may lie
// anywhere and must be swizzled, which no bulk copy does, so they come 16 bytes to a thread.

#include "device/gpu/kernels/nvidia/ring.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::piped {

/// A loading wave's share of the tiles, and a thread's share of their scales.
template <class Shared>
class WeightLoader {
public:
    HALFBYTE_DEVICE WeightLoader(const Job& job, int own_wave, Shared& shared)
        : shared_(shared), wave_(own_wave), slabs_(slabs_of(job.product.weight)) {
#pragma unroll
        for (int i = 0; i < kOwnTiles; ++i) {
            tiles_[i] = reinterpret_cast<const Slab*>(first_chunk<kReader>(
                job.weight_of(own_tile(i)), job.tile_in_weight(own_tile(i)), 0));
        }
        const Weight weight = job.weight_of(scaled_tile());
        scales_ = first_scales<kReader>(weight, job.tile_in_weight(scaled_tile()), scaled_pair());
        slab_scales_ = weight.column_scales;
    }

    /// The scales are reported with the thread's rows.
    HALFBYTE_DEVICE void fetch(int stage, int first_slab) const {
        if (wave_ < Shared::kCopyingWaves && isa::is_elected()) {
            const int bytes = lesser(kSlabs, slabs_ - first_slab) * int{sizeof(Slab)};
            isa::arrive_expecting(shared_.filled[stage], kOwnTiles * bytes);
#pragma unroll
            for (int i = 0; i < kOwnTiles; ++i) {
                isa::copy_bulk(&shared_.ring.weights[stage][own_tile(i)], tiles_[i] + first_slab,
                               bytes, shared_.filled[stage]);
            }
        }
        if constexpr (kReader != Reader::bf16) {
            const int slab = first_slab + scaled_slab();
            if (scaled_tile() < Shared::kTiles && slab < slabs_) {
                isa::copy_async<sizeof *scales_>(
                    &shared_.ring.scales[stage][scaled_tile()][scaled_slab()][scaled_pair()],
                    scales_ + slab * slab_scales_);
            }
        }
    }

private:
    using Slab = Shared::Slab;

    static constexpr Reader kReader = Shared::kReader;
    static constexpr int kSlabs = Shared::kSlabs;
    static constexpr int kOwnTiles = Shared::kTiles / Shared::kCopyingWaves;
    static_assert(Shared::kTiles * kSlabs * kRowPairs <= kLoadingThreads);

    HALFBYTE_DEVICE int own_tile(int i) const { return wave_ * kOwnTiles + i; }

    static HALFBYTE_DEVICE int scaled_tile() {
        return thread() % kLoadingThreads / kRowPairs / kSlabs;
    }
    static HALFBYTE_DEVICE int scaled_slab() { return thread() / kRowPairs % kSlabs; }
    static HALFBYTE_DEVICE int scaled_pair() { return thread() % kRowPairs; }

    Shared& shared_;
    int wave_;
    int slabs_;
    std::array<const Slab*, kOwnTiles> tiles_ = {};
    const PairScales<kReader>* scales_;
    int slab_scales_;
};

/// A thread's share of the rows: one piece of every 16th line.
template <class Shared>
class RowLoader {
public:
    HALFBYTE_DEVICE RowLoader(const Job& job, Shared& shared)
        : shared_(shared), rows_(job.rows), pieces_(job.product.weight.columns / kPiece) {
        // Finding an expert's row takes a load, so the lanes that share rows each find another.
#pragma unroll
        for (int first = 0; first < kOwnRows; first += kSlabPieces) {
            const auto* found = reinterpret_cast<const Words*>(
                job.input_row(own_line(first + own_piece()) % kRows));
#pragma unroll
            for (int i = 0; i < lesser(kOwnRows, kSlabPieces); ++i) {
                sources_[first + i] = swap_lanes(found, own_piece() ^ i);
            }
        }
    }

    /// What lies past the last column arrives as zeros. Rows past the last keep what was there,
    /// which reaches only their own sums.
    HALFBYTE_DEVICE void fetch(int stage, int first_slab) const {
        Words* first = &shared_.ring.lines[stage][own_line(0)][own_piece() ^ own_line(0) % 8];
#pragma unroll
        for (int i = 0; i < Shared::kSlabs * kRows / kLinesAtOnce; ++i) {
            const int piece = (first_slab + own_line(i) / kRows) * kSlabPieces + own_piece();
            if (kRepeatsLastRow || own_line(i) % kRows < rows_) {
                isa::copy_async<16>(first + i * kLoadingThreads, sources_[i % kOwnRows] + piece,
                                    piece < pieces_);
            }
        }
        isa::arrive_after_copies(shared_.filled[stage]);
    }

private:
    static constexpr int kRows = Shared::kRows;
    static constexpr int kLinesAtOnce = kLoadingThreads / kSlabPieces;
    static constexpr int kOwnRows = divide_up(kRows, kLinesAtOnce);

    /// The largest tile is mostly full, so a test of each row would cost more than it saves.
    static constexpr bool kRepeatsLastRow = kRows > 128;

    static HALFBYTE_DEVICE int own_piece() { return thread() % kSlabPieces; }
    static HALFBYTE_DEVICE int own_line(int i) {
        return thread() % kLoadingThreads / kSlabPieces + i * kLinesAtOnce;
    }

    Shared& shared_;
    int rows_;
    int pieces_;
    std::array<const Words*, kOwnRows> sources_ = {};
};

template <class Shared>
HALFBYTE_DEVICE void fill_ring(const Job& job, int own_wave, Shared& shared) {
    constexpr int kSlabs = Shared::kSlabs;
    constexpr int kRingSlabs = Shared::kStages * kSlabs;
    const int slabs = slabs_of(job.product.weight);

    // No kernel writes weights, so a whole ring of them comes while earlier kernels still run.
    const WeightLoader weights(job, own_wave, shared);
#pragma unroll 1
    for (int slab = 0; slab < lesser(slabs, kRingSlabs); slab += kSlabs) {
        weights.fetch(slab / kSlabs, slab);
    }
    isa::wait_for_earlier_kernels();

    const RowLoader rows(job, shared);
    Cursor<Shared::kStages> cursor;
#pragma unroll 1
    for (int slab = 0; slab < slabs; slab += kSlabs, cursor.advance()) {
        if (slab >= kRingSlabs) {
            isa::wait_for_phase(shared.emptied[cursor.stage], cursor.parity ^ 1);
            weights.fetch(cursor.stage, slab);
        }
        rows.fetch(cursor.stage, slab);
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::piped
