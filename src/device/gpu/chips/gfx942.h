#pragma once

// The MI300X and MI325X.

#define HALFBYTE_CHIP gfx942
#define HALFBYTE_ON_CHIP(KERNELS, X) KERNELS(X, X, HALFBYTE_LEFT_OUT, X, HALFBYTE_LEFT_OUT)

#include "device/gpu/chips/amd_tiles.h"

namespace halfbyte::gpu::gfx942 {

inline constexpr int kSharedBytesOfUnit = 64 << 10;
inline constexpr int kWidestLoadToShared = 4;  // in bytes of a lane
inline constexpr int kInstructionsInBf16Product = 2;

/// Each instruction takes half of every piece, which only reorders the sum.
HALFBYTE_DEVICE void multiply_bf16(const Fragment& left, const Fragment& right, Sums& sums) {
    sums = isa::mfma_16x16x16_bf16({left[0][0], left[0][1]}, {right[0][0], right[0][1]}, sums);
    sums = isa::mfma_16x16x16_bf16({left[0][2], left[0][3]}, {right[0][2], right[0][3]}, sums);
}

/// Two unpacked weights, in BF16. This chip rounds with integers, and the compiler's test for a NaN
/// would double the work. A NaN survives without it, unless the top of its payload is all ones.
HALFBYTE_DEVICE Word pack_weights(float low, float high) {
    const auto rounded = [](Word bits) { return bits + 0x7FFF + (bits >> 16 & 1); };
    return rounded(std::bit_cast<Word>(low)) >> 16 |
           (rounded(std::bit_cast<Word>(high)) & 0xFFFF0000);
}

/// This chip's FP8 is FNUZ: a code means half as much, and that of minus zero is NaN.
HALFBYTE_DEVICE Float4 widen_fp8(Word codes, float scale) {
    constexpr Word kMagnitudes = 0x7F7F7F7F;
    const Word signs_of_nonzero = (codes & kMagnitudes) + kMagnitudes;
    return isa::widen_e4m3_fnuz(codes & (signs_of_nonzero | kMagnitudes)) * (2 * scale);
}

}  // namespace halfbyte::gpu::gfx942
