#pragma once

#include "device/gpu/kernels/rope.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// A piece of a cached vector as it is stored: eight BF16 values, or eight codes and their scale.
HALFBYTE_DEVICE Words load_cached(const std::byte* vector, int width, bool fp8, int column) {
    if (!fp8) {
        return load<Words>(vector + 2 * column);
    }
    return Words{load<Word>(vector + column), load<Word>(vector + column + 4),
                 load<Word>(vector + width + 4 * (column / kCacheScaleWidth)), 0};
}

HALFBYTE_DEVICE Words fp8_to_bf16(Word low, Word high, float scale) {
    return narrow(join(widen_fp8(low, scale), widen_fp8(high, scale)));
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
