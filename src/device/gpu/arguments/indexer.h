#pragma once

// The kernels that choose a row's keys.

#include "device/gpu/arguments/common.h"

#define HALFBYTE_INDEXER_KERNELS(ALL, AMD, GFX950, GFX942, NVIDIA)    \
    ALL(select_keys, IndexKeys, select_keys)                          \
    AMD(score_keys, IndexKeys, score_keys)                            \
    NVIDIA(score_keys_bf16_32, IndexKeys, (Scorer<false, 32>::score)) \
    NVIDIA(score_keys_bf16_64, IndexKeys, (Scorer<false, 64>::score)) \
    NVIDIA(score_keys_fp8_32, IndexKeys, (Scorer<true, 32>::score))   \
    NVIDIA(score_keys_fp8_64, IndexKeys, (Scorer<true, 64>::score))

namespace halfbyte::gpu {

inline constexpr int kMostIndexHeads = 64;
inline constexpr int kMostIndexWidth = kCacheScaleWidth;
inline constexpr int kSharedRows = 8;  // the most that read their keys together, on NVIDIA's chips

struct IndexKeys {
    Batch batch;
    Queries queries;
    Floats head_weights;
    CacheView keys;
    Floats scores;
    Ints selected;
};

}  // namespace halfbyte::gpu
