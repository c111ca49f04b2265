#pragma once

// Hopper and later.

#define HALFBYTE_CHIP sm_90
#define HALFBYTE_CHIP_IS_NVIDIA
#define HALFBYTE_ON_CHIP(KERNELS, X) \
    KERNELS(X, HALFBYTE_LEFT_OUT, HALFBYTE_LEFT_OUT, HALFBYTE_LEFT_OUT, X)

namespace halfbyte::gpu::sm_90 {

inline constexpr int kLanes = 32;

/// Lane 4g + t holds a part of the rows g and g + 8.
HALFBYTE_DEVICE int held_row(int index) {
    return isa::thread() % kLanes / 4 + 8 * index;
}

HALFBYTE_DEVICE int held_piece() {
    return isa::thread() % 4;
}

}  // namespace halfbyte::gpu::sm_90
