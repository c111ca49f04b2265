#pragma once

// A float32 product of matrices that are not packed, for operands that are used only once.

#include "device/cpu/kernels/vectors.h"

namespace halfbyte {
namespace {

/// Calls `tile` with a compile-time number of rows, and the first of them, until all are done.
template <int Most, class Tile>
HB_INLINE void for_row_tiles(int rows, const Tile& tile) {
    for (int first = 0; first < rows; first += Most) {
        with_constant<Most>(smaller(Most, rows - first), [&](auto count) { tile(count, first); });
    }
}

/// One block of columns for a few rows.
template <class Simd, int TileRows>
void add_weighted_tile(const float* weights, std::ptrdiff_t weight_stride, Rows values, float* out,
                       std::ptrdiff_t out_stride) {
    using Floats = Simd::Floats;
    constexpr int kVectors = kBlock / Simd::kLanes;

    Floats sums[TileRows * kVectors];
    HB_UNROLL
    for (int i = 0; i < TileRows * kVectors; ++i) {
        sums[i] = load<Floats>(out + i / kVectors * out_stride + i % kVectors * Simd::kLanes);
    }
    for (int term = 0; term < values.count; ++term) {
        HB_UNROLL
        for (int i = 0; i < kVectors; ++i) {
            const auto value = load<Floats>(values.data + term * values.stride + i * Simd::kLanes);
            HB_UNROLL
            for (int row = 0; row < TileRows; ++row) {
                Floats& sum = sums[row * kVectors + i];
                sum = Simd::fma(splat<Floats>(weights[row * weight_stride + term]), value, sum);
            }
        }
    }
    HB_UNROLL
    for (int i = 0; i < TileRows * kVectors; ++i) {
        store(out + i / kVectors * out_stride + i % kVectors * Simd::kLanes, sums[i]);
    }
}

template <class Simd>
void add_weighted(Rows weights, Rows values, int width, Rows sums) {
    constexpr int kRows = Simd::kLanes == 16 ? 8 : Simd::kLanes == 8 ? 3 : 1;

    for (int column = 0; column < width; column += kBlock) {
        for_row_tiles<kRows>(weights.count, [&](auto count, int first) {
            add_weighted_tile<Simd, decltype(count)::kValue>(
                weights.data + first * weights.stride, weights.stride,
                {values.data + column, values.count, values.stride},
                sums.data + first * sums.stride + column, sums.stride);
        });
    }
}

}  // namespace
}  // namespace halfbyte
