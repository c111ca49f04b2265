#pragma once

// What the host and the kernels agree on. Simple kernels take their op's own arguments.

#include <cstddef>
#include <cstdint>

#include "base/numbers.h"
#include "base/rounding.h"
#include "device/ops.h"

namespace halfbyte::gpu {

using Word = std::uint32_t;
using Words [[gnu::vector_size(16)]] = Word;
using Float4 [[gnu::vector_size(16)]] = float;

inline constexpr int kThreads = 256;  // in a block of any kernel
inline constexpr int kTile = 16;      // the edge of a matrix instruction's result
inline constexpr int kPiece = 8;      // neighbouring values that a lane handles together

struct Grid {
    int x = 1;
    int y = 1;
    int z = 1;
};

/// How activations are held. A row in an MX format has its E8M0 scales after its values.
enum class Encoding { f32, bf16, mxfp8, mxfp4, mxfp4_in_bf16 };

constexpr int encoded_value_bytes(Encoding encoding, int count) {
    switch (encoding) {
        case Encoding::f32:
            return 4 * count;
        case Encoding::mxfp8:
            return count;
        case Encoding::mxfp4:
            return count / 2;
        default:
            return 2 * count;
    }
}

/// Rows in some encoding. The strides count bytes.
struct Rows {
    std::byte* data = nullptr;
    std::int64_t stride = 0;
    std::int64_t head_stride = 0;
};

struct CacheView {
    Rows slots;
    int width = 0;
    bool fp8 = false;  // or else BF16

    constexpr int vector_bytes() const {
        return fp8 ? width + 4 * divide_up(width, kCacheScaleWidth) : 2 * width;
    }

    /// Of a vector in shared memory.
    constexpr int staged_bytes() const { return round_up(vector_bytes(), 16); }
};

}  // namespace halfbyte::gpu
