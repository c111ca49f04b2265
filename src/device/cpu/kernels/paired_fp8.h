#pragma once

// FP8 weights for AVX2, where widening them bounds a product of few rows. A lane of 16 bits holds
// one output's codes for two columns.
//
// Many rows widen through F16. Few rows move the bits straight into floats, which is twice as fast
// but leaves subnormal codes subnormal, and Intel's cores stall on each product with one. The two
// ways differ by powers of two that the activations take up, so they give the same bits.

#include "device/cpu/kernels/float_product.h"

namespace halfbyte {
namespace {

template <class Simd>
concept PairsFp8 = requires { &Simd::shifted_codes; };

/// What makes up for E4M3's bits lying in a float, not in an F16.
inline constexpr float kExponentGap = 0x1p112F;

template <class Simd>
struct PairedFp8Weights : ByFloats<Simd> {
    using Floats = Simd::Floats;

    static constexpr int kBytes = 1;
    static constexpr bool kScalesSums = true;
    static constexpr float kHeadroom = 0x1p16F;
    static constexpr float kFactor = 256 * kHeadroom;

    /// In two steps, so that an activation of 2^32 or more overflows for any number of rows.
    static void prepare_block(const float* values, std::byte* block) {
        HB_UNROLL
        for (int i = 0; i < kBlock; i += Simd::kLanes) {
            const Floats raised = load<Floats>(values + i) * (kExponentGap / kHeadroom);
            store(block + i * sizeof(float), raised / kExponentGap);
        }
    }

    /// The value over 256.
    HB_INLINE Floats read(const std::byte* pairs, int step, int half) const {
        return Simd::half_from_f16(Simd::shifted_codes(pairs, step, 7) & ~0x407F407F, half);
    }

    /// That over `kExponentGap`, for the even outputs or the odd ones.
    HB_INLINE static Floats read_bits(const std::byte* pairs, int step, int odd) {
        const auto codes = Simd::shifted_codes(pairs, step, 4);
        return bits_as<Floats>((odd == 0 ? codes << 16 : codes) & ~0x780FFFFF);
    }
};

/// Adds the products of neighbouring stretches, each of `columns` under one scale. They go side by
/// side, since one alone would wait for its own sums.
template <class Simd, int Rows, int Stretches>
HB_INLINE void add_stretches(const Panel& panel, const float* tile, int first, int columns,
                             typename Simd::Floats (&totals)[Rows][2]) {
    using Floats = Simd::Floats;
    using Format = PairedFp8Weights<Simd>;
    constexpr int kColumnBytes = 2 * Simd::kLanes;

    const std::byte* weights = panel.data + first * kColumnBytes;
    const std::byte* ahead = weights + panel.prefetch_bytes;
    Floats sums[Stretches][Rows][2] = {};

    for (int block = first; block < first + columns; block += kBlock) {
        alignas(64) float operands[Stretches][Rows * kBlock];
        for (int stretch = 0; stretch < Stretches; ++stretch) {
            const float* from = tile + (block + stretch * columns) * Rows;
            HB_UNROLL
            for (int i = 0; i < Rows * kBlock; i += Simd::kLanes) {
                store(operands[stretch] + i, load<Floats>(from + i) * kExponentGap);
            }
        }

        for (int column = 0; column < kBlock; column += 2) {
            prefetch<Stretches * 2 * kColumnBytes>(ahead);
            HB_UNROLL
            for (int i = 0; i < 2 * Stretches; ++i) {
                const int stretch = i % Stretches;
                const int step = i / Stretches;
                const std::byte* pairs = weights + stretch * columns * kColumnBytes;
                const Floats even = Format::read_bits(pairs, step, 0);
                const Floats odd = Format::read_bits(pairs, step, 1);
                HB_UNROLL
                for (int row = 0; row < Rows; ++row) {
                    const auto operand =
                        splat<Floats>(operands[stretch][row * kBlock + column + step]);
                    sums[stretch][row][0] = Simd::fma(even, operand, sums[stretch][row][0]);
                    sums[stretch][row][1] = Simd::fma(odd, operand, sums[stretch][row][1]);
                }
            }
            weights += 2 * kColumnBytes;
            ahead += Stretches * 2 * kColumnBytes;
        }
    }

    HB_UNROLL
    for (int i = 0; i < Stretches * Rows; ++i) {
        const auto& [even, odd] = sums[i / Rows][i % Rows];
        auto& [left, right] = totals[i % Rows];
        const int start = first + i / Rows * columns;
        left =
            Simd::fma(zip<0>(even, odd), fp8_scales<Simd>(panel, start, 0) * Format::kFactor, left);
        right = Simd::fma(zip<1>(even, odd), fp8_scales<Simd>(panel, start, 1) * Format::kFactor,
                          right);
    }
}

template <class Simd, int Rows>
void multiply_few_by_fp8(const Panel& panel, const float* tile, float* out, std::ptrdiff_t stride) {
    const int stretch = panel.scale_columns;
    typename Simd::Floats totals[Rows][2] = {};

    int first = 0;
    for (; first + 2 * stretch <= panel.columns; first += 2 * stretch) {
        add_stretches<Simd, Rows, 2>(panel, tile, first, stretch, totals);
    }
    for (; first < panel.columns; first += stretch) {
        add_stretches<Simd, Rows, 1>(panel, tile, first, smaller(stretch, panel.columns - first),
                                     totals);
    }
    for (int row = 0; row < Rows; ++row) {
        __builtin_memcpy(out + row * stride, totals[row], sizeof totals[row]);
    }
}

template <class Simd>
void multiply_paired_fp8(const Panel& panel, const std::byte* tile, int rows, float* out,
                         std::ptrdiff_t stride) {
    if (rows > Simd::kFewRows) {
        multiply_floats<Simd, PairedFp8Weights<Simd>>(panel, tile, rows, out, stride);
        return;
    }
    with_constant<Simd::kFewRows>(rows, [&](auto count) {
        multiply_few_by_fp8<Simd, decltype(count)::kValue>(
            panel, reinterpret_cast<const float*>(tile), out, stride);
    });
}

template <class Simd>
constexpr ProductKernel kPairedFp8Product = {.tile_rows = Simd::kTileRows,
                                             .block_bytes = kBlock * sizeof(float),
                                             .prepare = prepare_floats<PairedFp8Weights<Simd>>,
                                             .copy = copy_blocks<kBlock * sizeof(float)>,
                                             .multiply = multiply_paired_fp8<Simd>,
                                             .pairs_columns = true};

}  // namespace
}  // namespace halfbyte
