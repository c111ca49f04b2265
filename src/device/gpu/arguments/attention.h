#pragma once

// The kernels of attention.

#include "device/gpu/arguments/common.h"

#define HALFBYTE_ATTEND(X, layout, heads) \
    X(attend_##layout##_##heads, AttendKeys, (Attention<TokenLayout::layout, heads>::attend))

#define HALFBYTE_ATTENTION_KERNELS(ALL, AMD, GFX950, GFX942, NVIDIA) \
    ALL(merge_splits, AttendKeys, merge_splits)                      \
    AMD(attend, AttendKeys, attend)                                  \
    HALFBYTE_ATTEND(NVIDIA, narrow, 8)                               \
    HALFBYTE_ATTEND(NVIDIA, wide, 8)                                 \
    HALFBYTE_ATTEND(NVIDIA, latent_fp8, 8)                           \
    HALFBYTE_ATTEND(NVIDIA, latent_fp8, 32)                          \
    HALFBYTE_ATTEND(NVIDIA, latent_bf16, 8)                          \
    HALFBYTE_ATTEND(NVIDIA, latent_bf16, 32)

namespace halfbyte::gpu {

inline constexpr int kSplitKeys = 256;
inline constexpr int kMostCachedWidth = 576;
inline constexpr int kMostValueWidth = 512;
inline constexpr int kSplitTail = 4;  // floats after a split's values: its largest score and weight

/// The tokens that one of NVIDIA's kernels takes: a latent of 512 values with 64 for RoPE in BF16,
/// or any that fit its room.
enum class TokenLayout { latent_fp8, latent_bf16, narrow, wide };

/// In bytes of shared memory. An odd number of 16 spreads a column over the banks.
constexpr int token_room(TokenLayout layout) {
    const bool is_narrow = layout == TokenLayout::latent_fp8 || layout == TokenLayout::narrow;
    return is_narrow ? 656 : 2 * kMostCachedWidth + 16;
}

/// A token's two vectors, end to end, start with the key and hold the value from `first_value`.
/// The grid is (splits, tiles of heads, rows).
struct AttendKeys {
    Batch batch;
    Queries queries;
    CacheView first;
    CacheView second;
    int first_value = 0;
    int value_width = 0;
    int shared_heads = 0;
    Ints selected;
    float scale = 1;
    Rows output;

    float* splits = nullptr;  // [row][head][split]. Without it, a block merges them all itself
    int most_splits = 0;
};

}  // namespace halfbyte::gpu
