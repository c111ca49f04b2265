#pragma once

// Linear layers, the heads' matrices and both stages of MoE, on NVIDIA's chips.
//
// Each multiplying wave takes a tile of weights, which it unpacks into registers. The block's rows
// are the other operand, in shared memory. Whatever the tile, a sum is one rising chain of the same
// instruction, with the same operands in the same roles.

#include "device/gpu/kernels/guest.h"
#include "device/gpu/kernels/nvidia/loader.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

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

namespace piped {

/// A multiplying wave's sums.
template <class Shared>
class Chain {
public:
    HALFBYTE_DEVICE Chain(int tile, Shared& shared) : shared_(shared), tile_(tile) {
        isa::settle(sums_);
    }

    /// One batch of operands is unpacked while the last is multiplied.
    HALFBYTE_DEVICE void add_slabs(int slabs) {
        std::array<std::array<Words, kBatch>, 2> batches = {};
        Cursor<Shared::kStages> cursor;
        int last_stage = -1;
#pragma unroll 1
        for (; slabs >= Shared::kSlabs; slabs -= Shared::kSlabs, cursor.advance()) {
            wait_for_stage(cursor);
#pragma unroll
            for (int batch = 0; batch < kStageOperands / kBatch; ++batch) {
                start_products(cursor.stage, batch * kBatch, batches[batch % 2]);
                isa::wait_for_products<1>(sums_);
                if (batch == 0 && last_stage >= 0 && lane() == 0) {
                    isa::arrive_at(shared_.emptied[last_stage]);
                }
            }
            last_stage = cursor.stage;
        }
        isa::wait_for_products<0>(sums_);

        if (Shared::kSlabs > 1 && slabs > 0) {
            add_last_slabs(cursor, slabs);
        }
    }

    /// Sum 4j + i of lane 4g + t is of the wave's output g + 8 * (i / 2) and row 8j + 2t + i % 2.
    HALFBYTE_DEVICE void write_sums() const {
        if (lane() == 0) {
            isa::arrive_at(shared_.multiplied);
        }
        if (!has_tile()) {
            return;
        }
        isa::wait_for_phase(shared_.multiplied, 0);
#pragma unroll
        for (int i = 0; i < Shared::kRows / 2; ++i) {
            shared_.sums[i / 4 * 8 + lane() % 4 * 2 + i % 2]
                        [tile_ * kTile + lane() / 4 + i / 2 % 2 * 8] = sums_[i];
        }
    }

private:
    static constexpr Reader kReader = Shared::kReader;
    static constexpr int kStageOperands = Shared::kSlabs * kSlabOperands;

    /// The block's batches take about 128 cycles together. Larger ones would hide no more, and take
    /// registers from the sums.
    static constexpr int kBatch = std::clamp(
        256 / Shared::kRows * kWarpgroupWaves / Shared::kMultiplyingWaves, 1, kStageOperands / 2);

    HALFBYTE_DEVICE bool has_tile() const {
        return Shared::kTiles == Shared::kMultiplyingWaves || tile_ < Shared::kTiles;
    }

    /// Fewer than a stage has room for.
    HALFBYTE_DEVICE void add_last_slabs(Cursor<Shared::kStages> cursor, int slabs) {
        std::array<Words, kSlabOperands> operands = {};
        wait_for_stage(cursor);
#pragma unroll 1
        for (int slab = 0; slab < slabs; ++slab) {
            start_products(cursor.stage, slab * kSlabOperands, operands);
            isa::wait_for_products<0>(sums_);
        }
    }

    HALFBYTE_DEVICE void wait_for_stage(Cursor<Shared::kStages> cursor) const {
        isa::wait_for_phase(shared_.filled[cursor.stage], cursor.parity);
        isa::show_to_products();
    }

    /// Of a stage's operands from `first`. Those of a spare wave stay zero.
    template <std::size_t kCount>
    HALFBYTE_DEVICE void start_products(int stage, Word first,
                                        std::array<Words, kCount>& operands) {
        if (has_tile()) {
#pragma unroll
            for (Word i = 0; i < kCount; ++i) {
                operands[i] =
                    run_of(stage, (first + i) / kSlabOperands).operand((first + i) % kSlabOperands);
            }
        }
#pragma unroll
        for (Words& operand : operands) {
            isa::settle(operand);
        }

        isa::begin_products();
#pragma unroll
        for (Word i = 0; i < kCount; ++i) {
            isa::multiply_async(operands[i], &shared_.ring.lines[stage], first + i, sums_, true);
        }
        isa::commit_products();
    }

    HALFBYTE_DEVICE Run<kReader> run_of(int stage, int slab) const {
        Run<kReader> run = {};
#pragma unroll
        for (int chunk = 0; chunk < chunks_of(kReader); ++chunk) {
            run.chunks[chunk] = shared_.ring.weights[stage][tile_][slab][chunk][lane()];
        }
        if constexpr (kReader != Reader::bf16) {
            run.scales = shared_.ring.scales[stage][tile_][slab][lane() / 4];
        }
        return run;
    }

    Shared& shared_;
    int tile_;
    std::array<float, Shared::kRows / 2> sums_ = {};
};

/// Leaves the sums in shared memory, and gives `place` back from there.
template <class Shared>
HALFBYTE_DEVICE Grid add_up(const Job& job, Grid place, Shared& shared) {
    static_assert(Shared::kStages >= 3 && sizeof shared <= 227 << 10);
    if (thread() == 0) {
        shared.open_barriers();
        shared.place = place;
    }
    barrier();

    // A reduction tells ptxas that the lanes agree, so each role gets uniform registers.
    const int own_wave = static_cast<int>(isa::largest_in_wave(wave()));
    if (own_wave < Shared::kMultiplyingWaves) {
        isa::wait_for_earlier_kernels();
        Chain chain(own_wave, shared);
        chain.add_slabs(slabs_of(job.product.weight));
        chain.write_sums();
    } else {
        fill_ring(job, own_wave - Shared::kMultiplyingWaves, shared);
    }
    barrier();
    if (isa::afresh(thread()) == 0) {
        shared.close_barriers();
    }
    return shared.place;
}

template <class Row, std::size_t kRows>
HALFBYTE_DEVICE void finish(const Job& job, const std::array<Row, kRows>& sums) {
    job.finish(0, kRows, [&](int row, int column) { return shared_piece(&sums[row][column]); });
}

template <class Shared>
HALFBYTE_DEVICE void multiply(const Multiply& args, Shared& shared) {
    constexpr Tile kOwn = Shared::kBlockTile;
    if (args.groups != nullptr) {
        isa::wait_for_earlier_kernels();
    }
    const Grid place = place_of_block(args, kOwn);
    const Job job(args, kOwn, place);
    if (job.is_idle) {
        isa::wait_for_earlier_kernels();  // the next kernel waits only for this one
        return;
    }

    if constexpr (kOwn.takes_guest) {
        const Grid kept =
            job.is_guest ? add_up(job, place, shared.guest) : add_up(job, place, shared.host);
        finish(Job(args, kOwn, kept), job.is_guest ? shared.guest.sums : shared.host.sums);
    } else {
        finish(Job(args, kOwn, add_up(job, place, shared)), shared.sums);
    }
}

}  // namespace piped
}  // namespace halfbyte::gpu::HALFBYTE_CHIP
