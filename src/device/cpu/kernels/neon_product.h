#pragma once

// Arm's walk over the formats of `block_formats.h`. Its instructions take activations from whole
// vectors, of one row or of two, where x86's broadcast a word. A group's sum is an exact integer
// either way, and is then scaled by the same code, so a row has the same bits alone as in a pair.

#include "device/cpu/kernels/neon.h"

namespace halfbyte {
namespace {

/// One block of a panel, unpacked into 16 registers and its scales.
template <class Simd, class Format>
struct HeldBlock {
    using Block = Format::Block;

    /// A block's halves, of four words each, in one group.
    static constexpr int kHalves = 2 / Format::kGroups;

    HB_INLINE explicit HeldBlock(const PanelBlock<Simd, Format>& block) {
        HB_UNROLL
        for (int i = 0; i < 2 * 8; ++i) {
            weights[i / 8][i % 8] = block.weights(i / 8, i % 8);
        }
        HB_UNROLL
        for (int i = 0; i < 2 * Format::kGroups; ++i) {
            scales[i % 2][i / 2] = block.scales(i % 2, i / 2);
        }
    }

    Ints4 weights[2][8];
    Floats4 scales[2][Format::kGroups];
};

template <class Simd, class Format>
struct RowByRow : HeldBlock<Simd, Format> {
    using Held = HeldBlock<Simd, Format>;
    using Held::Held;

    template <int Word>
    HB_INLINE void add_word(Ints4 (&dots)[2], int half, Ints4 words) const {
        dots[0] = Simd::template add_dots<Word>(dots[0], this->weights[0][4 * half + Word], words);
        dots[1] = Simd::template add_dots<Word>(dots[1], this->weights[1][4 * half + Word], words);
    }

    HB_INLINE void add(const Held::Block& row, Floats4* sums) const {
        HB_UNROLL
        for (int group = 0; group < Format::kGroups; ++group) {
            Ints4 dots[2] = {};
            HB_UNROLL
            for (int half = group * Held::kHalves; half < (group + 1) * Held::kHalves; ++half) {
                const auto words = load<Ints4>(row.words + 4 * half);
                add_word<0>(dots, half, words);
                add_word<1>(dots, half, words);
                add_word<2>(dots, half, words);
                add_word<3>(dots, half, words);
            }
            sums[0] = Format::add(sums[0], dots[0], this->scales[0][group], row.scale);
            sums[1] = Format::add(sums[1], dots[1], this->scales[1][group], row.scale);
        }
    }
};

/// The first or the second half of each vector.
template <int Half>
HB_INLINE Ints4 join_halves(Ints4 first, Ints4 second) {
    return bits_as<Ints4>(zip<Half>(bits_as<Longs2>(first), bits_as<Longs2>(second)));
}

template <class Simd, class Format>
struct PairByPair : HeldBlock<Simd, Format> {
    using Held = HeldBlock<Simd, Format>;

    /// Turns every two words of four outputs into both words of two outputs, and of the other two.
    HB_INLINE explicit PairByPair(const PanelBlock<Simd, Format>& block) : Held(block) {
        HB_UNROLL
        for (int i = 0; i < 2 * 8; i += 2) {
            Ints4* two = this->weights[i / 8] + i % 8;
            const Ints4 low = zip<0>(two[0], two[1]);
            two[1] = zip<1>(two[0], two[1]);
            two[0] = low;
        }
    }

    HB_INLINE void add(const Held::Block& first, const Held::Block& second, Floats4* sums) const {
        HB_UNROLL
        for (int group = 0; group < Format::kGroups; ++group) {
            Ints4 dots[4] = {};  // for each two outputs
            HB_UNROLL
            for (int half = group * Held::kHalves; half < (group + 1) * Held::kHalves; ++half) {
                const auto upper = load<Ints4>(first.words + 4 * half);
                const auto lower = load<Ints4>(second.words + 4 * half);
                HB_UNROLL
                for (int i = 0; i < 4; ++i) {
                    const Ints4* four = this->weights[i / 2] + 4 * half + i % 2;
                    dots[i] = Simd::add_two_by_two(dots[i], join_halves<0>(upper, lower), four[0]);
                    dots[i] = Simd::add_two_by_two(dots[i], join_halves<1>(upper, lower), four[2]);
                }
            }
            HB_UNROLL
            for (int vector = 0; vector < 2; ++vector) {
                const Ints4* two = dots + 2 * vector;
                const Floats4 scales = this->scales[vector][group];
                sums[vector] =
                    Format::add(sums[vector], join_halves<0>(two[0], two[1]), scales, first.scale);
                sums[2 + vector] = Format::add(sums[2 + vector], join_halves<1>(two[0], two[1]),
                                               scales, second.scale);
            }
        }
    }
};

template <class Simd, class Format>
HB_INLINE void add_to_rows(const PanelBlock<Simd, Format>& block,
                           const typename Format::Block* blocks, int rows, Floats4* sums) {
    if constexpr (Simd::kDotRows == 2) {
        // An odd row is paired with itself, and its twin's sums are never read.
        const PairByPair<Simd, Format> held(block);
        for (; rows > 0; rows -= 2, blocks += 2, sums += 4) {
            held.add(blocks[0], blocks[rows > 1 ? 1 : 0], sums);
        }
    } else {
        const RowByRow<Simd, Format> held(block);
        for (; rows > 0; --rows, ++blocks, sums += 2) {
            held.add(*blocks, sums);
        }
    }
}

template <class Simd, class Format>
void multiply_neon_blocks(const Panel& panel, const std::byte* tile, int rows, float* out,
                          std::ptrdiff_t stride) {
    const auto* blocks = reinterpret_cast<const Format::Block*>(tile);
    PanelBlock<Simd, Format> block{panel};

    if (rows == 1) {
        Floats4 sums[2] = {};
        for (int left = panel.columns; left > 0; left -= kBlock, ++blocks, block.advance()) {
            RowByRow<Simd, Format>(block).add(*blocks, sums);
        }
        store(out, sums[0]);
        store(out + Simd::kLanes, sums[1]);
        return;
    }

    static_assert(kMaxTileRows % 2 == 0, "an odd row's twin needs room");
    Floats4 sums[2 * kMaxTileRows];
    __builtin_memset(sums, 0, 2 * sizeof(Floats4) * (rows + rows % 2));
    for (int left = panel.columns; left > 0; left -= kBlock, blocks += rows, block.advance()) {
        add_to_rows(block, blocks, rows, sums);
    }
    for (int row = 0; row < rows; ++row) {
        __builtin_memcpy(out + row * stride, sums + 2 * row, 2 * sizeof(Floats4));
    }
}

template <class Simd, class Format, int BlockBytes>
    requires(Simd::kDotRows > 0)
constexpr ProductKernel kBlockProduct<Simd, Format, BlockBytes> = {
    .tile_rows = kMaxTileRows,
    .row_step = Simd::kDotRows,
    .block_bytes = BlockBytes,
    .prepare = prepare_int8<Simd, Format>,
    .copy = copy_blocks<BlockBytes>,
    .multiply = multiply_neon_blocks<Simd, Format>};

}  // namespace
}  // namespace halfbyte
