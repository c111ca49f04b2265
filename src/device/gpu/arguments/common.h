#pragma once

// What the host and the kernels agree on. Simple kernels take their op's own arguments.

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/numbers.h"
#include "base/rounding.h"
#include "device/ops.h"

namespace halfbyte::gpu {

using Word = std::uint32_t;
using Words [[gnu::vector_size(16)]] = Word;
using Float4 [[gnu::vector_size(16)]] = float;

inline constexpr int kThreads = 256;  // in a block, unless its kernel says otherwise
inline constexpr int kMostThreads = 1024;
inline constexpr int kTile = 16;  // the edge of a matrix instruction's result
inline constexpr int kPiece = 8;  // neighbouring values that a lane handles together

struct Grid {
    int x = 1;
    int y = 1;
    int z = 1;
};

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

/// `Floats`, as a kernel finds its way in them.
struct Rows {
    std::byte* data = nullptr;
    std::int64_t row_bytes = 0;
    int head_stride = 0;  // in values
    int width = 0;        // of all heads, after which an MX format has its scales
    Encoding encoding = Encoding::f32;
};

struct CacheView {
    std::byte* data = nullptr;
    int token_bytes = 0;
    int width = 0;
    bool fp8 = false;  // or else BF16

    constexpr int vector_bytes() const {
        return fp8 ? width + 4 * divide_up(width, kCacheScaleWidth) : 2 * width;
    }

    /// Of a vector in shared memory.
    constexpr int staged_bytes() const { return round_up(vector_bytes(), 16); }
};

/// RoPE on `width` columns. With none, it does nothing.
struct Turning {
    const float* angles = nullptr;
    std::int64_t row_stride = 0;
    int width = 0;
    RopePairing pairing = RopePairing::halves;
};

/// From `first_turned`, some columns of each head are those of `unturned` after `turning`.
struct Queries {
    Rows values;
    Rows unturned;
    Turning turning;
    int first_turned = 0;
    int heads = 0;
    int width = 0;
};

inline constexpr int kMostDirectRanks = 16;
inline constexpr int kMessageBytes = kMostThreads * sizeof(Words);

/// Where one block of a rank writes to the same block of another. They meet to hand a message over,
/// and use the two in turn, so one meeting is enough.
struct alignas(256) MailSlot {
    alignas(128) Word signal;    // the meetings that the sender has come to
    alignas(128) Word meetings;  // that the receiver has had with it
    alignas(256) std::array<std::array<Words, kMostThreads>, 2> messages;
};

/// The ranks that a kernel meets. Each has a `MailSlot` for [sender][block].
struct Mailboxes {
    std::array<MailSlot*, kMostDirectRanks> slots = {};  // of each rank
    int blocks = 0;  // the most in a grid that meets: all must run at once
    int rank = 0;
    int first = 0;
    int count = 1;
    double deadline_seconds = 0;
};

/// The ways to feed a weight to the matrix instruction. Those named "by" give it the weight as it
/// is stored, and the others unpack to BF16. `fp8_blocks` scales the sums of each 128 columns,
/// where `fp8` scales the weights.
enum class Reader {
    bf16,
    fp8,
    int8,
    int4,
    nvfp4,
    mxfp4,
    mxfp4_by_fp8,
    mxfp4_by_fp4,
    fp8_blocks,
    none
};

/// What one block of a product's kernel takes. Any other kernel has no reader.
struct Tile {
    Reader reader = Reader::none;
    int rows = 0;
    int outputs = 0;  // a fused gate's and its up matrix's
    int stages = 0;
    bool routes = false;       // it is a router's, and takes `MultiplyAndRoute`
    bool takes_guest = false;  // a BF16 product, in the same launch as its reader's
};

}  // namespace halfbyte::gpu
