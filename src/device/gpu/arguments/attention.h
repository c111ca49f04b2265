#pragma once

// The kernels of attention.

#include "device/gpu/arguments/common.h"

#define HALFBYTE_ATTEND(X, name, ...) X(name, AttendKeys, (attention::attend<__VA_ARGS__>))

#define HALFBYTE_ATTENTION_KERNELS(ALL, AMD, GFX950, GFX942, NVIDIA)        \
    HALFBYTE_ATTEND(ALL, attend, TokenLayout::any_bf16)                     \
    HALFBYTE_ATTEND(ALL, attend_fp8, TokenLayout::any_fp8)                  \
    HALFBYTE_ATTEND(ALL, attend_latent, TokenLayout::latent_bf16)           \
    HALFBYTE_ATTEND(ALL, attend_latent_fp8, TokenLayout::latent_fp8)        \
    HALFBYTE_ATTEND(GFX950, attend_grouped, TokenLayout::grouped_bf16)      \
    HALFBYTE_ATTEND(GFX950, attend_grouped_fp8, TokenLayout::grouped_fp8)   \
    HALFBYTE_ATTEND(NVIDIA, attend_latent_32, TokenLayout::latent_bf16, 32) \
    HALFBYTE_ATTEND(NVIDIA, attend_latent_fp8_32, TokenLayout::latent_fp8, 32)

namespace halfbyte::gpu {

inline constexpr int kSplitKeys = 256;
inline constexpr int kSplitTail = 4;  // floats after a split's values: its largest score and weight

inline constexpr int kMostValueWidth = 512;
inline constexpr int kMostRopeWidth = 64;
inline constexpr int kMostCachedWidth = kMostValueWidth + kMostRopeWidth;
inline constexpr int kMostGroupedWidth = 128;
inline constexpr int kGroupedBlocksOfUnit = 3;  // that run at once

/// The tokens that a kernel takes: a latent of the largest size, with such a RoPE key or none; a
/// key and a value of up to `kMostGroupedWidth`; or any.
enum class TokenLayout { latent_fp8, latent_bf16, grouped_fp8, grouped_bf16, any_fp8, any_bf16 };

/// In shared memory a token has `kMostValueWidth` columns and a RoPE key. A latent starts at the
/// first column, and is both key and value. Otherwise the value has the second half of them.
/// The grid is (blocks that share the splits, tiles of heads, rows).
struct AttendKeys {
    Batch batch;
    Queries queries;  // BF16. Only the columns that meet `rope` may be turned
    CacheView keys;
    CacheView rope;  // BF16. Without one, it is `keys` with no width, and may meet zeros
    CacheView values;
    int first_value = 0;   // its column
    int shared_heads = 0;  // that have one cached head
    int head_tiles = 0;
    Ints selected;
    Ints counts;
    int most_keys = 0;  // of those that a row sees, it reads so many: the selected, or the last
    const float* sinks = nullptr;
    float scale = 1;  // for a softmax in powers of two
    Rows output;      // BF16

    // If blocks share the splits.
    float* splits = nullptr;  // [row][head][split]
    int most_splits = 0;
    int* arrivals = nullptr;  // [row][a tile's first head]
};

}  // namespace halfbyte::gpu
