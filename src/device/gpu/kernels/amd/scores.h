#pragma once

// The indexer's products on AMD's chips. A wave holds a step of keys, as four tiles, and each lane
// ends up with the score of one.

#include "device/gpu/kernels/indexer/slabs.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

inline constexpr int kStepWaves = 1;  // that take a step together
inline constexpr int kKeysInLane = kStepKeys / kTile;

/// The key of a step whose score the lane gets.
HALFBYTE_DEVICE int scored_key() {
    return lane();
}

/// The lane whose `scored_key` is one of those that this lane holds a quarter of.
HALFBYTE_DEVICE int scorer_of_held_key(int index) {
    return index * kTile + held_row(0);
}

/// The low or the high two of four FP8 codes, in BF16.
template <bool kHigh>
HALFBYTE_DEVICE Word widen_key_pair(Word codes) {
#ifdef HALFBYTE_CHIP_HAS_FP4
    return isa::e4m3_to_bf16<kHigh>(codes, 1);
#else
    const auto bits = std::bit_cast<Words>(widen_fp8(codes, 1));
    return bits[kHigh ? 2 : 0] >> 16 | (bits[kHigh ? 3 : 1] & 0xFFFF0000);
#endif
}

/// The queries of a group of rows, in shared memory.
class QuerySlabs {
public:
    static constexpr bool kIsRoomy = kSharedBytesOfUnit > 64 << 10;
    static constexpr int kCount = kIsRoomy ? 8 : 6;

    static constexpr int resident_blocks(bool /*fp8*/) { return kIsRoomy ? 2 : 1; }

    /// Heads count through all the slabs.
    HALFBYTE_DEVICE void set_piece(int head, int piece, Words values) {
        const int quarter = piece / 4;
        pieces_[head / kTile][piece % 4][quarter * kTile + (head % kTile ^ quarter)] = values;
    }

    HALFBYTE_DEVICE void set_weight(int head, float weight) {
        weights_[head / 4][head % 4] = weight;
    }

    HALFBYTE_DEVICE void publish() const { barrier(); }

    /// Calls `take(row, score)` with the score of `scored_key()` in each row.
    template <class Take>
    HALFBYTE_DEVICE void score(const std::array<KeyQuarter, kKeysInLane>& keys, int rows,
                               int slabs_in_row, const Take& take) const {
        int slab = 0;
        int row = 0;
        do {
            Float4 parts = {};
#pragma unroll 1
            do {
                add_slab(keys, slab, parts);
            } while (++slab < (row + 1) * slabs_in_row);
            take(row, total_own_sum(parts, kTile));
        } while (++row < rows);
    }

private:
    static constexpr int kTiles = kSlabHeads / kTile;

    HALFBYTE_DEVICE void add_slab(const std::array<KeyQuarter, kKeysInLane>& keys, int slab,
                                  Float4& parts) const {
#pragma unroll
        for (int half = 0; half < kTiles; ++half) {
            const int tile = slab * kTiles + half;
            std::array<Sums, kKeysInLane> dots = {};
#pragma unroll
            for (int piece = 0; piece < 4; ++piece) {
                const Words queries = pieces_[tile][piece][lane() ^ held_piece()];
#pragma unroll
                for (int key = 0; key < kKeysInLane; ++key) {
                    multiply_bf16({queries}, {keys[key][piece]}, dots[key]);
                }
            }

            const Float4 weights = weights_[4 * tile + held_piece()];
#pragma unroll
            for (int i = 0; i < kKeysInLane * kSums; ++i) {
                const int key = i / kSums;
                parts[key] = add_rectified(parts[key], weights[i % kSums], dots[key][i % kSums]);
            }
        }
    }

    // In the order of the lanes that read them, but for a swizzle that spreads a head over the
    // banks.
    std::array<std::array<std::array<Words, kLanes>, 4>, kCount * kTiles> pieces_;
    std::array<Float4, kCount * kSlabHeads / 4> weights_;
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
