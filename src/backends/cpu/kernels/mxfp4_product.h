#pragma once

// MXFP4 weights times int8 activations. A block of a panel is four words of codes for each lane of
// two vectors, then an exponent for each lane.

#include "backends/cpu/kernels/int8_block.h"

namespace halfbyte {
namespace {

template <class Simd>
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

        auto& block = *reinterpret_cast<Int8Block*>(blocks);
        HB_UNROLL
        for (int half = 0; half < 2; ++half) {
            const Bytes16 bytes = Simd::narrow(rounded + half * kVectors / 2);
            store(block.words + 4 * half, __builtin_shufflevector(bytes, bytes, 0, 2, 4, 6, 1, 3, 5,
                                                                  7, 8, 10, 12, 14, 9, 11, 13, 15));
        }
        block.start = Simd::offset_correction(block);
        block.scale = largest / 254;
    }
}

/// Unpacks as many of a block's weights as the registers hold, then passes every row by them. So
/// one loop serves any number of rows, and unpacking is shared by all.
template <class Simd>
HB_INLINE void multiply_mxfp4_block(const std::byte* codes, const std::byte* exponents,
                                    const Int8Block* blocks, int rows, float* out) {
    using Floats = Simd::Floats;
    using Ints = Simd::Ints;
    constexpr int kHeld = Simd::kHeldVectors;

    Ints weights[kHeld][8];
    Floats scales[kHeld];
    HB_UNROLL
    for (int held = 0; held < kHeld; ++held) {
        HB_UNROLL
        for (int word = 0; word < 4; ++word) {
            const auto packed = load<Ints>(codes + (4 * held + word) * sizeof(Ints));
            weights[held][2 * word] = Simd::unsigned_weights(packed & 0x0F0F0F0F);
            weights[held][2 * word + 1] = Simd::unsigned_weights((packed >> 4) & 0x0F0F0F0F);
        }
        scales[held] = bits_as<Floats>(Simd::widen_bytes(exponents + held * Simd::kLanes) << 23);
    }

    for (int row = 0; row < rows; ++row, out += 2 * Simd::kLanes) {
        const Int8Block& block = blocks[row];
        Ints dots[kHeld];
        HB_UNROLL
        for (int held = 0; held < kHeld; ++held) {
            dots[held] = Simd::block_dot(weights[held], block);
        }
        const auto scale = splat<Floats>(block.scale);
        HB_UNROLL
        for (int held = 0; held < kHeld; ++held) {
            float* sums = out + held * Simd::kLanes;
            store(sums, Simd::fma(__builtin_convertvector(dots[held], Floats), scales[held] * scale,
                                  load<Floats>(sums)));
        }
    }
}

template <class Simd>
void multiply_mxfp4(const Panel& panel, const std::byte* tile, int rows, float* out) {
    constexpr int kWidth = 2 * Simd::kLanes;
    constexpr int kCodeBytes = kWidth * kBlock / 2;

    for (int i = 0; i < 2 * rows; ++i) {
        store(out + i * Simd::kLanes, typename Simd::Floats{});
    }
    const std::byte* weights = panel.data;
    const auto* blocks = reinterpret_cast<const Int8Block*>(tile);
    for (int left = panel.columns; left > 0; left -= kBlock) {
        prefetch_ahead<kCodeBytes + kWidth>(weights);
        HB_UNROLL
        for (int lane = 0; lane < kWidth; lane += Simd::kHeldVectors * Simd::kLanes) {
            multiply_mxfp4_block<Simd>(weights + lane * kBlock / 2, weights + kCodeBytes + lane,
                                       blocks, rows, out + lane);
        }
        weights += kCodeBytes + kWidth;
        blocks += rows;
    }
}

template <class Simd>
constexpr ProductKernel kMxfp4Product = {kMaxTileRows, sizeof(Int8Block), prepare_int8<Simd>,
                                         multiply_mxfp4<Simd>};

}  // namespace
}  // namespace halfbyte
