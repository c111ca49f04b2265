#pragma once

// The products of AMD's chips, and the layout of their weights.
//
// A tile is cut into steps of 128 columns. A step is 64 runs of 32 values: run 16g + r is block g
// of row r. The runs' first 16 bytes lie together, then their next 16, so a wave reads one stretch
// of memory with each load. Scales are [tile][step][scaled run].

#include "device/gpu/arguments/weight.h"

#define HALFBYTE_AMD_TILES(X, reader)                           \
    X(split_##reader, Multiply, multiply_split<Reader::reader>) \
    X(staged_##reader, Multiply, multiply_staged<Reader::reader>)

#define HALFBYTE_AMD_PRODUCTS(AMD, GFX950, GFX942) \
    HALFBYTE_AMD_TILES(AMD, bf16)                  \
    HALFBYTE_AMD_TILES(AMD, fp8)                   \
    HALFBYTE_AMD_TILES(AMD, int8)                  \
    HALFBYTE_AMD_TILES(AMD, nvfp4)                 \
    HALFBYTE_AMD_TILES(AMD, mxfp4)                 \
    HALFBYTE_AMD_TILES(GFX950, mxfp4_by_fp8)       \
    HALFBYTE_AMD_TILES(GFX950, mxfp4_by_fp4)       \
    AMD(router_split_bf16, MultiplyAndRoute, Router<multiply_split<Reader::bf16>>::run)

namespace halfbyte::gpu {

inline constexpr int kStep = 128;
inline constexpr int kRuns = 64;

constexpr int steps_of(const Weight& weight) {
    return divide_up(weight.columns, kStep);
}

}  // namespace halfbyte::gpu
