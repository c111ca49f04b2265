#pragma once

// Pooled entries: making them, and finding them.

#include "device/gpu/arguments/common.h"

#define HALFBYTE_POOLING_KERNELS(ALL, AMD, GFX950, GFX942, NVIDIA) \
    ALL(locate_entries, op::LocateEntries, locate_entries)         \
    ALL(pool_entries, PoolEntries, pool_entries)                   \
    ALL(list_keys, ListKeys, list_keys)

namespace halfbyte::gpu {

/// The lanes that share out the tokens of one piece of an entry.
inline constexpr int kPoolingLanes = 8;

struct PoolEntries {
    Batch batch;
    CacheView values;
    CacheView gates;
    int heads = 0;
    Floats bias;
    Rows output;
};

struct ListKeys {
    op::ListKeys op;
    int blocks_of_row = 0;
};

}  // namespace halfbyte::gpu
