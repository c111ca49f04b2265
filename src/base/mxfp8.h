#pragma once

#include "base/numbers.h"

namespace halfbyte {

/// MXFP8 has E4M3 codes in the blocks of MXFP4. Its scale is the least power of two that brings a
/// block's largest magnitude within 448, so nothing saturates.
constexpr int mxfp8_scale_code(float largest) {
    return std::max(static_cast<int>((std::bit_cast<std::uint32_t>(largest) + 0x1FFFFF) >> 23) - 8,
                    0);
}

}  // namespace halfbyte
