#pragma once

// The loops of hyper-connections: a few long rows of float32, none of them packed.

#include "device/cpu/kernels/vectors.h"
#include "device/stream_ops.h"

namespace halfbyte {
namespace {

template <class Simd, int Outputs>
void mix_into(const float* const* from, int count, const float* weights, int size, Rows to) {
    using Floats = Simd::Floats;

    for (int column = 0; column < size; column += 2 * Simd::kLanes) {
        Floats sums[Outputs][2] = {};
        for (int input = 0; input < count; ++input) {
            const auto left = load<Floats>(from[input] + column);
            const auto right = load<Floats>(from[input] + column + Simd::kLanes);
            HB_UNROLL
            for (int i = 0; i < Outputs; ++i) {
                const auto weight = splat<Floats>(weights[input * Outputs + i]);
                sums[i][0] = Simd::fma(weight, left, sums[i][0]);
                sums[i][1] = Simd::fma(weight, right, sums[i][1]);
            }
        }
        HB_UNROLL
        for (int i = 0; i < 2 * Outputs; ++i) {
            store(to.data + i / 2 * to.stride + column + i % 2 * Simd::kLanes, sums[i / 2][i % 2]);
        }
    }
}

template <class Simd>
void mix(const float* const* from, int count, const float* weights, int size, Rows to) {
    with_constant<op::kMostStreams>(to.count, [&](auto outputs) {
        mix_into<Simd, decltype(outputs)::kValue>(from, count, weights, size, to);
    });
}

/// Outputs past the last repeat it, and are dropped.
template <class Simd, int TileRows>
void dots_of_tile(Rows left, Rows right, int size, Rows out) {
    using Floats = Simd::Floats;

    const float* others[kDotsTileOutputs];
    HB_UNROLL
    for (int i = 0; i < kDotsTileOutputs; ++i) {
        others[i] = right.data + smaller(i, right.count - 1) * right.stride;
    }

    Floats sums[TileRows][kDotsTileOutputs] = {};
    for (int column = 0; column < size; column += Simd::kLanes) {
        HB_UNROLL
        for (int row = 0; row < TileRows; ++row) {
            const auto values = load<Floats>(left.data + row * left.stride + column);
            HB_UNROLL
            for (int i = 0; i < kDotsTileOutputs; ++i) {
                sums[row][i] = Simd::fma(values, load<Floats>(others[i] + column), sums[row][i]);
            }
        }
    }

    HB_UNROLL
    for (int i = 0; i < TileRows * kDotsTileOutputs; ++i) {
        const int row = i / kDotsTileOutputs;
        if (const int output = i % kDotsTileOutputs; output < right.count) {
            out.data[row * out.stride + output] = fold(sums[row][output], kAdd);
        }
    }
}

template <class Simd>
void dots(Rows left, Rows right, int size, Rows out) {
    with_constant<kDotsTileRows>(left.count, [&](auto rows) {
        dots_of_tile<Simd, decltype(rows)::kValue>(left, right, size, out);
    });
}

template <class Simd>
float sum_of_squares(const float* values, int size) {
    using Floats = Simd::Floats;
    constexpr int kVectors = kBlock / Simd::kLanes;

    Floats sums[kVectors] = {};
    for (int column = 0; column < size; column += kBlock) {
        HB_UNROLL
        for (int i = 0; i < kVectors; ++i) {
            const auto some = load<Floats>(values + column + i * Simd::kLanes);
            sums[i] = Simd::fma(some, some, sums[i]);
        }
    }
    HB_UNROLL
    for (int i = 1; i < kVectors; ++i) {
        sums[0] += sums[i];
    }
    return fold(sums[0], kAdd);
}

}  // namespace
}  // namespace halfbyte
