#pragma once

// Weights with a scale for each block, times int8 activations. A block's sum is an exact integer,
// and blocks are added in order, so every way of walking the rows gives the same bits.

#include "device/cpu/kernels/block_formats.h"

namespace halfbyte {
namespace {

template <class Simd, class Format>
void prepare_int8(const float* row, int columns, std::byte* blocks, std::size_t stride) {
    using Floats = Simd::Floats;
    using Ints = Simd::Ints;
    constexpr int kVectors = kBlock / Simd::kLanes;

    for (; columns > 0; columns -= kBlock, row += kBlock, blocks += stride) {
        // Compared as integers, a NaN is the largest magnitude and so reaches the scale.
        Ints magnitudes = splat<Ints>(bits_as<std::int32_t>(0x1p-100F));
        HB_UNROLL
        for (int i = 0; i < kVectors; ++i) {
            magnitudes = larger(magnitudes, load<Ints>(row + i * Simd::kLanes) & 0x7FFFFFFF);
        }
        const auto largest = bits_as<float>(fold(magnitudes, kLarger));

        Ints rounded[kVectors];
        HB_UNROLL
        for (int i = 0; i < kVectors; ++i) {
            const Floats scaled = load<Floats>(row + i * Simd::kLanes) * (127 / largest);
            rounded[i] = bits_as<Ints>(scaled + kRounder) - bits_as<std::int32_t>(kRounder);
        }
        Format::fill(*reinterpret_cast<Format::Block*>(blocks), rounded, largest);
    }
}

/// Adds one block's products to the sums of some rows and vectors. `weights(vector, word)` and
/// `scales(vector, group)` read the block. The rows advance together, since a chain of dot
/// instructions alone would keep the CPU waiting.
template <class Simd, class Format, int Rows, int Vectors, class Weights, class Scales>
HB_INLINE void add_block(const Weights& weights, const Scales& scales,
                         const typename Format::Block* blocks,
                         typename Simd::Floats (&sums)[Rows][Vectors]) {
    using Floats = Simd::Floats;
    using Ints = Simd::Ints;
    using Dots = Format::Dots;
    constexpr int kWords = 8 / Format::kGroups;

    HB_UNROLL
    for (int group = 0; group < Format::kGroups; ++group) {
        Ints dots[Rows][Vectors];
        HB_UNROLL
        for (int i = 0; i < Rows * Vectors; ++i) {
            dots[i / Vectors][i % Vectors] =
                Format::start(blocks[i / Vectors].starts[group], scales(i % Vectors, group));
        }
        HB_UNROLL
        for (int word = group * kWords; word < (group + 1) * kWords; ++word) {
            HB_UNROLL
            for (int i = 0; i < Rows * Vectors; ++i) {
                Ints& dot = dots[i / Vectors][i % Vectors];
                dot = Dots::add(dot, weights(i % Vectors, word),
                                splat<Ints>(blocks[i / Vectors].words[word]));
            }
        }
        HB_UNROLL
        for (int i = 0; i < Rows * Vectors; ++i) {
            Floats& sum = sums[i / Vectors][i % Vectors];
            sum = Format::add(sum, dots[i / Vectors][i % Vectors], scales(i % Vectors, group),
                              blocks[i / Vectors].scale);
        }
    }
}

/// One block of a panel.
template <class Simd, class Format>
struct PanelBlock {
    static constexpr int kCodeBytes = Simd::kLanes * Format::kCodeBytes;  // of a vector
    static constexpr int kScaleBytes = Simd::kLanes * Format::kScaleBytes;
    static constexpr int kBytes = 2 * (kCodeBytes + Format::kGroups * kScaleBytes);

    const Panel& panel;
    const std::byte* data = panel.data;

    HB_INLINE auto weights(int vector, int word) const {
        return Format::read_word(data + vector * kCodeBytes, word);
    }

    HB_INLINE auto scales(int vector, int group) const {
        return Format::read_scales(panel,
                                   data + 2 * kCodeBytes + (2 * group + vector) * kScaleBytes);
    }

    HB_INLINE void advance() {
        prefetch<kBytes>(data + panel.prefetch_bytes);
        data += kBytes;
    }
};

/// So few rows that their sums stay in registers.
template <class Simd, class Format, int Rows>
void multiply_few(const Panel& panel, const typename Format::Block* blocks, float* out,
                  std::ptrdiff_t stride) {
    typename Simd::Floats sums[Rows][2] = {};
    PanelBlock<Simd, Format> block{panel};
    for (int left = panel.columns; left > 0; left -= kBlock, blocks += Rows, block.advance()) {
        add_block<Simd, Format>(
            [&](int vector, int word) HB_INLINE_LAMBDA { return block.weights(vector, word); },
            [&](int vector, int group) HB_INLINE_LAMBDA { return block.scales(vector, group); },
            blocks, sums);
    }
    HB_UNROLL
    for (int i = 0; i < 2 * Rows; ++i) {
        store(out + i / 2 * stride + i % 2 * Simd::kLanes, sums[i / 2][i % 2]);
    }
}

/// Unpacks as many of a block's weights as the registers hold, then passes every row by them.
template <class Simd, class Format>
HB_INLINE void add_held_block(const PanelBlock<Simd, Format>& block, int first_vector,
                              const typename Format::Block* blocks, int rows, float* out) {
    using Floats = Simd::Floats;
    constexpr int kHeld = Simd::kHeldVectors;

    typename Simd::Ints weights[kHeld][8];
    Floats scales[kHeld][Format::kGroups];
    HB_UNROLL
    for (int i = 0; i < kHeld * 8; ++i) {
        weights[i / 8][i % 8] = block.weights(first_vector + i / 8, i % 8);
    }
    HB_UNROLL
    for (int i = 0; i < kHeld * Format::kGroups; ++i) {
        scales[i % kHeld][i / kHeld] = block.scales(first_vector + i % kHeld, i / kHeld);
    }

    const auto add_rows = [&](auto count) HB_INLINE_LAMBDA {
        constexpr int kRows = decltype(count)::kValue;
        const auto place = [&](int i) HB_INLINE_LAMBDA {
            return out + (i / kHeld * 2 + first_vector + i % kHeld) * Simd::kLanes;
        };
        Floats sums[kRows][kHeld];
        HB_UNROLL
        for (int i = 0; i < kRows * kHeld; ++i) {
            sums[i / kHeld][i % kHeld] = load<Floats>(place(i));
        }
        add_block<Simd, Format>(
            [&](int vector, int word) HB_INLINE_LAMBDA { return weights[vector][word]; },
            [&](int vector, int group) HB_INLINE_LAMBDA { return scales[vector][group]; }, blocks,
            sums);
        HB_UNROLL
        for (int i = 0; i < kRows * kHeld; ++i) {
            store(place(i), sums[i / kHeld][i % kHeld]);
        }
        blocks += kRows;
        out += kRows * 2 * Simd::kLanes;
    };
    for (; rows >= Simd::kHeldRows; rows -= Simd::kHeldRows) {
        add_rows(Count<Simd::kHeldRows>{});
    }
    if constexpr (Simd::kHeldRows > 1) {
        with_constant<Simd::kHeldRows - 1>(rows, add_rows);
    }
}

template <class Simd, class Format>
void multiply_blocks(const Panel& panel, const std::byte* tile, int rows, float* out,
                     std::ptrdiff_t stride) {
    const auto* blocks = reinterpret_cast<const Format::Block*>(tile);
    if (rows <= Simd::kFewRows) {
        with_constant<Simd::kFewRows>(rows, [&](auto count) {
            multiply_few<Simd, Format, decltype(count)::kValue>(panel, blocks, out, stride);
        });
        return;
    }

    through_buffer<Simd>(rows, out, stride, [&](float* sums, int width) HB_INLINE_LAMBDA {
        __builtin_memset(sums, 0, sizeof(float) * rows * width);
        PanelBlock<Simd, Format> block{panel};
        for (int left = panel.columns; left > 0; left -= kBlock, blocks += rows, block.advance()) {
            HB_UNROLL
            for (int vector = 0; vector < 2; vector += Simd::kHeldVectors) {
                add_held_block(block, vector, blocks, rows, sums);
            }
        }
    });
}

template <class Simd, class Format, int BlockBytes = sizeof(typename Format::Block)>
constexpr ProductKernel kBlockProduct = {.tile_rows = kMaxTileRows,
                                         .row_step = Simd::kHeldRows,
                                         .block_bytes = BlockBytes,
                                         .prepare = prepare_int8<Simd, Format>,
                                         .copy = copy_blocks<BlockBytes>,
                                         .multiply = multiply_blocks<Simd, Format>};

}  // namespace
}  // namespace halfbyte
