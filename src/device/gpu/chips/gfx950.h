#pragma once

// The MI350X and MI355X.

#define HALFBYTE_CHIP gfx950
#define HALFBYTE_CHIP_HAS_FP4
#define HALFBYTE_ON_CHIP(KERNELS, X) KERNELS(X, X, X, HALFBYTE_LEFT_OUT, HALFBYTE_LEFT_OUT)

#include "device/gpu/chips/amd_tiles.h"

namespace halfbyte::gpu::gfx950 {

inline constexpr int kSharedBytesOfUnit = 160 << 10;
inline constexpr int kWidestLoadToShared = 16;  // in bytes of a lane
inline constexpr int kInstructionsInBf16Product = 1;

/// Adds the product of two operands of 32 BF16 values a row.
HALFBYTE_DEVICE void multiply_bf16(const Fragment& left, const Fragment& right, Sums& sums) {
    sums = isa::mfma_16x16x32_bf16(left[0], right[0], sums);
}

/// Four OCP E4M3 codes, times a scale.
HALFBYTE_DEVICE Float4 widen_fp8(Word codes, float scale) {
    return isa::widen_e4m3(codes) * scale;
}

/// Two unpacked weights, in BF16.
HALFBYTE_DEVICE Word pack_weights(float low, float high) {
    return isa::pack_bf16(low, high);
}

}  // namespace halfbyte::gpu::gfx950
