#pragma once

// F32, F16, BF16 and FP8 weights. A panel holds one column after another (BF16: one pair of columns
// after another), and FP8 panels end with their scales. Each output is one chain of multiply-adds.

#include "device/cpu/kernels/vectors.h"

namespace halfbyte {
namespace {

/// The parts of a format that multiplies float32 activations, a column at a step.
template <class Simd>
struct ByFloats {
    using Floats = Simd::Floats;
    using Operand = float;

    static constexpr int kSteps = kBlock;
    static constexpr bool kScalesSums = false;

    static void prepare_block(const float* values, std::byte* block) {
        __builtin_memcpy(block, values, kBlock * sizeof(float));
    }

    HB_INLINE static Floats spread(Operand operand) { return splat<Floats>(operand); }

    HB_INLINE static Floats add_product(Floats sum, Floats weights, Floats operand) {
        return Simd::fma(weights, operand, sum);
    }
};

template <class Simd>
struct F32Weights : ByFloats<Simd> {
    static constexpr int kBytes = 4;

    HB_INLINE auto read(const std::byte* block, int step, int half) const {
        return load<typename Simd::Floats>(block + (2 * step + half) * Simd::kLanes * 4);
    }
};

template <class Simd>
struct F16Weights : ByFloats<Simd> {
    static constexpr int kBytes = 2;

    HB_INLINE auto read(const std::byte* block, int step, int half) const {
        return Simd::from_f16(block + (2 * step + half) * Simd::kLanes * 2);
    }
};

/// An FP8 panel's scales for one half of its outputs, at this column.
template <class Simd>
HB_INLINE Simd::Floats fp8_scales(const Panel& panel, int column, int half) {
    const std::size_t group = column / panel.scale_columns;
    return load<typename Simd::Floats>(panel.data +
                                       (2 * panel.columns + 8 * group + 4 * half) * Simd::kLanes);
}

/// Widening is what bounds it, so the sums are scaled and not the weights.
template <class Simd>
struct Fp8Weights : ByFloats<Simd> {
    static constexpr int kBytes = 1;
    static constexpr bool kScalesSums = true;
    static constexpr float kFactor = 256;

    HB_INLINE auto read(const std::byte* block, int step, int half) const {
        return Simd::e4m3_over_256(block + (2 * step + half) * Simd::kLanes);
    }
};

template <class Simd>
struct WidenedBf16Weights : ByFloats<Simd> {
    using Ints = Simd::Ints;

    static constexpr int kBytes = 2;

    HB_INLINE auto read(const std::byte* block, int step, int half) const {
        const auto pairs = load<Ints>(block + (step / 2 * 2 + half) * sizeof(Ints));
        return bits_as<typename Simd::Floats>(step % 2 == 0 ? pairs << 16 : pairs & ~0xFFFF);
    }
};

/// For CPUs that multiply pairs of BF16 themselves. The activations are rounded to BF16.
template <class Simd>
struct NativeBf16Weights {
    using Floats = Simd::Floats;
    using Ints = Simd::Ints;
    using Operand = std::int32_t;

    static constexpr int kSteps = kBlock / 2;
    static constexpr int kBytes = 2;
    static constexpr bool kScalesSums = false;

    static void prepare_block(const float* values, std::byte* block) {
        HB_UNROLL
        for (int i = 0; i < kBlock; i += 2 * Simd::kLanes) {
            store(block + 2 * i,
                  Simd::to_bf16(load<Floats>(values + i), load<Floats>(values + i + Simd::kLanes)));
        }
    }

    HB_INLINE static Ints spread(Operand operand) { return splat<Ints>(operand); }

    HB_INLINE static Floats add_product(Floats sum, Ints weights, Ints operand) {
        return Simd::add_bf16_pairs(sum, weights, operand);
    }

    HB_INLINE Ints read(const std::byte* block, int step, int half) const {
        return load<Ints>(block + (2 * step + half) * sizeof(Ints));
    }
};

/// BF16 holds every FP8 value exactly, but not its product with a scale, so the sums are scaled.
template <class Simd>
struct Fp8AsBf16Weights : NativeBf16Weights<Simd> {
    static constexpr int kBytes = 1;
    static constexpr bool kScalesSums = true;
    static constexpr float kFactor = 1;

    HB_INLINE auto read(const std::byte* block, int step, int half) const {
        return Simd::e4m3_to_bf16(block + (2 * step + half) * Simd::kLanes * 2);
    }
};

template <class Format>
void prepare_floats(const float* row, int columns, std::byte* blocks, std::size_t stride) {
    for (; columns > 0; columns -= kBlock, row += kBlock, blocks += stride) {
        Format::prepare_block(row, blocks);
    }
}

HB_INLINE void advance(Lookahead& shared) {
    Lookahead own = shared;
    for (int line = 0; line < own.lines_per_block && own.next != own.end; ++line) {
        __builtin_prefetch(*own.next + own.loaded_bytes, 0, 2);
        own.loaded_bytes += 64;
        if (own.loaded_bytes >= own.vector_bytes) {
            own.loaded_bytes = 0;
            ++own.next;
        }
    }
    shared.next = own.next;
    shared.loaded_bytes = own.loaded_bytes;
}

template <class Simd, class Format, int TileRows>
HB_INLINE void multiply_columns(const Panel& panel, const std::byte* tile, int first, int end,
                                typename Simd::Floats (&sums)[TileRows][2]) {
    constexpr int kColumnBytes = 2 * Simd::kLanes * Format::kBytes;
    constexpr int kPairBytes = 2 * kBlock * kColumnBytes / Format::kSteps;

    const Format format = {};
    const std::byte* weights = panel.data + first * kColumnBytes;
    const auto* operands =
        reinterpret_cast<const Format::Operand*>(tile) + first / kBlock * TileRows * Format::kSteps;

    for (int column = first; column < end; column += kBlock) {
        if (Format::kBytes == 2 && panel.lookahead != nullptr) {
            advance(*panel.lookahead);
        }
        for (int pair = 0; pair < Format::kSteps / 2; ++pair) {
            prefetch<kPairBytes>(weights + panel.prefetch_bytes);
            HB_UNROLL
            for (int step = 0; step < 2; ++step) {
                const auto left = format.read(weights, step, 0);
                const auto right = format.read(weights, step, 1);
                HB_UNROLL
                for (int row = 0; row < TileRows; ++row) {
                    const auto operand = Format::spread(operands[row * Format::kSteps + step]);
                    sums[row][0] = Format::add_product(sums[row][0], left, operand);
                    sums[row][1] = Format::add_product(sums[row][1], right, operand);
                }
            }
            weights += kPairBytes;
            operands += 2;
        }
        operands += (TileRows - 1) * Format::kSteps;
    }
}

template <class Simd, class Format, int TileRows>
void multiply_tile(const Panel& panel, const std::byte* tile, float* out, std::ptrdiff_t stride) {
    using Floats = Simd::Floats;
    const int stretch = Format::kScalesSums ? panel.scale_columns : panel.columns;

    for (int first = 0; first < panel.columns; first += stretch) {
        Floats sums[TileRows][2] = {};
        multiply_columns<Simd, Format>(panel, tile, first, smaller(first + stretch, panel.columns),
                                       sums);
        HB_UNROLL
        for (int i = 0; i < 2 * TileRows; ++i) {
            float* to = out + i / 2 * stride + i % 2 * Simd::kLanes;
            Floats sum = sums[i / 2][i % 2];
            if constexpr (Format::kScalesSums) {
                sum = Simd::fma(sum, fp8_scales<Simd>(panel, first, i % 2) * Format::kFactor,
                                first == 0 ? Floats{} : load<Floats>(to));
            }
            store(to, sum);
        }
    }
}

template <class Simd, class Format>
void multiply_floats(const Panel& panel, const std::byte* tile, int rows, float* out,
                     std::ptrdiff_t stride) {
    const auto multiply = [&](float* to, std::ptrdiff_t to_stride) {
        with_constant<Simd::kTileRows>(rows, [&](auto count) {
            multiply_tile<Simd, Format, decltype(count)::kValue>(panel, tile, to, to_stride);
        });
    };
    if constexpr (Format::kScalesSums) {
        through_buffer<Simd>(rows, out, stride, multiply);
    } else {
        multiply(out, stride);
    }
}

template <class Simd, class Format,
          int BlockBytes = Format::kSteps * sizeof(typename Format::Operand)>
constexpr ProductKernel kFloatProduct = {.tile_rows = Simd::kTileRows,
                                         .block_bytes = BlockBytes,
                                         .prepare = prepare_floats<Format>,
                                         .copy = copy_blocks<BlockBytes>,
                                         .multiply = multiply_floats<Simd, Format>,
                                         .pairs_columns = Format::kSteps < kBlock};

}  // namespace
}  // namespace halfbyte
