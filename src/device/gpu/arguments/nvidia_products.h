#pragma once

// The products of NVIDIA's chips, and the layout of their weights.
//
// A tile is cut into slabs of 64 columns, and a slab is a run for each of 32 lanes. The runs' first
// 16 bytes lie together, then their next 16. A run is four operands of the matrix instruction, as
// the lane's registers hold them: lane 4g + t has pairs of values from the rows g and g + 8. Scales
// are [tile][slab][pair of rows], less any axis along which none differs.

#include "device/gpu/arguments/weight.h"

// A name ends with the tile's rows, outputs and stages. A stage is so many slabs deep.
#define HALFBYTE_PIPED(X, reader, rows, outputs, slabs, stages) \
    X(piped_##reader##_##rows##x##outputs##_##stages, Multiply, \
      (piped::multiply<piped::Shared<Reader::reader, rows, outputs, slabs, (stages)>>))

// Also takes a guest, with slabs and stages of its own.
#define HALFBYTE_PIPED_HOST(X, reader, rows, outputs, slabs, stages, guest_slabs, guest_stages) \
    X(piped_##reader##_##rows##x##outputs##_##stages##_guest, Multiply,                         \
      (piped::multiply<SharedWithGuest<                                                         \
           piped::Shared<Reader::reader, rows, outputs, slabs, stages>,                         \
           piped::Shared<Reader::bf16, rows, outputs, guest_slabs, (guest_stages)>>>))

#define HALFBYTE_PIPED_ROUTER(X, rows, outputs, slabs, stages)           \
    X(router_piped_bf16_##rows##x##outputs##_##stages, MultiplyAndRoute, \
      (Router<piped::multiply<piped::Shared<Reader::bf16, rows, outputs, slabs, (stages)>>>::run))

// Every reader needs a tile of 64 outputs within 99 KiB, which is all that some chips have.
#define HALFBYTE_NVIDIA_PRODUCTS(X)                     \
    HALFBYTE_PIPED(X, bf16, 8, 16, 4, 8)                \
    HALFBYTE_PIPED(X, bf16, 16, 32, 4, 4)               \
    HALFBYTE_PIPED(X, bf16, 16, 32, 4, 8)               \
    HALFBYTE_PIPED(X, bf16, 64, 32, 2, 4)               \
    HALFBYTE_PIPED(X, bf16, 64, 32, 2, 8)               \
    HALFBYTE_PIPED(X, bf16, 64, 64, 1, 6)               \
    HALFBYTE_PIPED(X, bf16, 128, 64, 1, 4)              \
    HALFBYTE_PIPED(X, bf16, 128, 128, 1, 6)             \
    HALFBYTE_PIPED(X, bf16, 256, 128, 1, 4)             \
    HALFBYTE_PIPED_HOST(X, fp8, 16, 32, 2, 8, 2, 5)     \
    HALFBYTE_PIPED_HOST(X, fp8, 32, 64, 2, 5, 1, 6)     \
    HALFBYTE_PIPED(X, fp8, 128, 64, 1, 4)               \
    HALFBYTE_PIPED_HOST(X, fp8, 128, 64, 1, 6, 1, 5)    \
    HALFBYTE_PIPED_HOST(X, fp8, 128, 128, 1, 6, 1, 4)   \
    HALFBYTE_PIPED(X, fp8, 256, 128, 1, 4)              \
    HALFBYTE_PIPED_HOST(X, mxfp4, 8, 64, 4, 7, 2, 4)    \
    HALFBYTE_PIPED_HOST(X, mxfp4, 32, 64, 2, 7, 1, 7)   \
    HALFBYTE_PIPED_HOST(X, mxfp4, 32, 128, 2, 5, 1, 4)  \
    HALFBYTE_PIPED(X, mxfp4, 64, 128, 1, 7)             \
    HALFBYTE_PIPED_HOST(X, mxfp4, 128, 128, 2, 5, 1, 6) \
    HALFBYTE_PIPED(X, mxfp4, 256, 128, 1, 5)            \
    HALFBYTE_PIPED(X, nvfp4, 16, 64, 4, 5)              \
    HALFBYTE_PIPED(X, nvfp4, 128, 64, 1, 5)             \
    HALFBYTE_PIPED(X, int8, 16, 64, 2, 7)               \
    HALFBYTE_PIPED(X, int8, 128, 64, 1, 4)              \
    HALFBYTE_PIPED(X, int4, 16, 64, 4, 5)               \
    HALFBYTE_PIPED(X, int4, 128, 64, 1, 5)              \
    HALFBYTE_PIPED_ROUTER(X, 8, 16, 4, 8)               \
    HALFBYTE_PIPED_ROUTER(X, 32, 32, 2, 6)              \
    HALFBYTE_PIPED_ROUTER(X, 128, 64, 1, 4)

namespace halfbyte::gpu {

inline constexpr int kSlab = 64;

constexpr int slabs_of(const Weight& weight) {
    return divide_up(weight.columns, kSlab);
}

/// Of a slab in one row. The kernels read those of two rows at once.
constexpr int slab_scale_bytes_of(Reader reader) {
    return kSlab / kMxBlock * scale_bytes_of(reader);
}

/// A word holds an operand of 4-bit codes, with one code of every pair in each half. This says, for
/// each pair, where in the half its code's bits lie, from the lowest.
using BitPlaces = std::array<std::array<int, 4>, 4>;

inline constexpr BitPlaces kFp4Places = {
    {{6, 7, 8, 15}, {3, 4, 5, 12}, {0, 1, 2, 9}, {13, 14, 10, 11}}};
inline constexpr BitPlaces kInt4Places = {
    {{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, 10, 11}, {12, 13, 14, 15}}};

/// The kernels unpack an FP4 code to 2^-126 times its value, and MXFP4's scales make up for it.
inline constexpr int kFp4Shift = 126;

}  // namespace halfbyte::gpu
