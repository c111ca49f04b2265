#pragma once

// The products of NVIDIA's chips, and the layout of their weights.
//
// A tile is cut into slabs of 64 columns, and a slab is a run for each of 32 lanes. The runs' first
// 16 bytes lie together, then their next 16. A run is four operands of the matrix instruction, as
// the lane's registers hold them: lane 4g + t has pairs of values from the rows g and g + 8. Scales
// are [tile][slab][pair of rows], less any axis along which none differs.

#include "device/gpu/arguments/weight.h"

#define HALFBYTE_PIPED(X, reader, rows) \
    X(piped_##reader##_##rows, Multiply, Piped<rows>::multiply<Reader::reader>)

#define HALFBYTE_NVIDIA_TILES(X, reader) \
    HALFBYTE_PIPED(X, reader, 16)        \
    HALFBYTE_PIPED(X, reader, 128)

#define HALFBYTE_NVIDIA_PRODUCTS(X) \
    HALFBYTE_NVIDIA_TILES(X, bf16)  \
    HALFBYTE_NVIDIA_TILES(X, fp8)   \
    HALFBYTE_NVIDIA_TILES(X, int8)  \
    HALFBYTE_NVIDIA_TILES(X, nvfp4) \
    HALFBYTE_NVIDIA_TILES(X, mxfp4) \
    X(router_piped_bf16, MultiplyAndRoute, Router<Piped<16>::multiply<Reader::bf16>>::run)

namespace halfbyte::gpu {

inline constexpr int kSlab = 64;

constexpr int slabs_of(const Weight& weight) {
    return divide_up(weight.columns, kSlab);
}

/// Of a slab in one row. The kernels read those of two rows at once.
constexpr int slab_scale_bytes_of(Reader reader) {
    return kSlab / kMxBlock * scale_bytes_of(reader);
}

/// The kernels unpack a 4-bit code to 2^-126 times its value, and MXFP4's scales make up for it.
inline constexpr int kFp4Shift = 126;

}  // namespace halfbyte::gpu
