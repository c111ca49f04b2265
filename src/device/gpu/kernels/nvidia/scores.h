#pragma once

// The indexer's products on NVIDIA's chips. Four waves hold a step of keys as `wgmma`'s first
// operand, and its second is a pair of slabs.

#include "device/gpu/kernels/indexer/slabs.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

inline constexpr int kStepWaves = kStepKeys / kTile;  // that take a step together
inline constexpr int kKeysInLane = 2;

/// The key of a step whose score the lane gets.
HALFBYTE_DEVICE int scored_key() {
    return wave() % kStepWaves * kTile + held_row(lane() % 2);
}

/// A lane whose `scored_key` is one of those that this lane holds a quarter of.
HALFBYTE_DEVICE int scorer_of_held_key(int index) {
    return lane() / 2 * 2 + index;
}

/// The low or the high two of four FP8 codes, in BF16. Moved there, a code is 2^-120 of its value.
template <bool kHigh>
HALFBYTE_DEVICE Word widen_key_pair(Word codes) {
    constexpr Word kTwoToThe120 = 0x7B807B80;
    const Word moved = isa::pick_bytes(codes, 0, kHigh ? 0xB3A2 : 0x9180) << 4 & 0x87F087F0;
    return isa::multiply_bf16_pairs(moved, kTwoToThe120);
}

/// The queries of a group of rows, in shared memory that is aligned to 1 KiB.
class QuerySlabs {
public:
    static constexpr int kCount = 8;

    /// BF16 keys on their way take twice the registers.
    static constexpr int resident_blocks(bool fp8) { return fp8 ? 2 : 1; }

    /// Heads count through all the slabs. Word w of quarter t meets word t of the head's piece w.
    HALFBYTE_DEVICE void set_piece(int head, int piece, Words values) {
        auto& words = pairs_[head / kPairHeads][piece % 4 / 2][head % kPairHeads];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            words[(piece % 2 * 4 + i) ^ head % 8][piece / 4] = values[i];
        }
    }

    /// Those that a lane needs lie together.
    HALFBYTE_DEVICE void set_weight(int head, float weight) {
        weights_[head / 16][head % 8 / 2][head % 16 / 8 * 2 + head % 2] = weight;
    }

    HALFBYTE_DEVICE void publish() const {
        isa::show_to_products();
        barrier();
    }

    /// Calls `take(row, score)` with the score of `scored_key()`. Two lanes divide the rows.
    template <class Take>
    HALFBYTE_DEVICE void score(const std::array<KeyQuarter, kKeysInLane>& keys, int rows,
                               int slabs_in_row, const Take& take) const {
        const int own_slab = held_piece() / 2;
#pragma unroll 1
        for (int pair = 0; 2 * pair < rows * slabs_in_row; ++pair) {
            const float own = total_own_sum(parts_of_pair(keys, pair), 1);
            if (slabs_in_row == 2) {
                const float both = own + swap_lanes(own, 2);
                if (own_slab == 0) {
                    take(pair, both);
                }
            } else if (2 * pair + own_slab < rows) {
                take(2 * pair + own_slab, own);
            }
        }
    }

private:
    static constexpr int kPairHeads = 2 * kSlabHeads;

    /// Of the lane's two keys in the first slab, and then in the second.
    HALFBYTE_DEVICE Float4 parts_of_pair(const std::array<KeyQuarter, kKeysInLane>& keys,
                                         int pair) const {
        std::array<float, kPairHeads / 2> dots = {};
        isa::begin_products();
#pragma unroll
        for (int part = 0; part < kMostIndexWidth / kTile; ++part) {
            const Words upper = keys[0][part / 2];
            const Words lower = keys[1][part / 2];
            const int word = part % 2 * 2;
            isa::multiply_async(Words{upper[word], lower[word], upper[word + 1], lower[word + 1]},
                                &pairs_[pair][part / 4], part % 4, dots, part > 0);
        }
        isa::commit_products();
        isa::wait_for_products(dots);

        // Sum i is of key i / 2 % 2, and of head 8 * (i / 4) + 2 * `held_piece()` + i % 2.
        Float4 parts = {};
#pragma unroll
        for (int i = 0; i < kPairHeads / 2; ++i) {
            const Float4 weights = weights_[4 * pair + i / 8][held_piece()];
            const int sum = i / 16 * 2 + i / 2 % 2;
            parts[sum] = add_rectified(parts[sum], weights[i / 4 % 2 * 2 + i % 2], dots[i]);
        }
        return parts;
    }

    // Half of each head's values are a swizzled row of 128 bytes.
    using HalfHead = std::array<std::array<Word, 4>, kKeyPieces / 2>;
    std::array<std::array<std::array<HalfHead, kPairHeads>, 2>, kCount / 2> pairs_;
    std::array<std::array<Float4, 4>, kCount * kSlabHeads / 16> weights_;
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
