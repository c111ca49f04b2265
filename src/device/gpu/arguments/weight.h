#pragma once

#include "device/gpu/arguments/common.h"

namespace halfbyte::gpu {

/// A matrix, cut into tiles of 16 rows. Each vendor's list of products describes the rest.
struct Weight {
    const std::byte* values = nullptr;
    const std::byte* scales = nullptr;
    int rows = 0;
    int columns = 0;
    TensorScale tensor_scale;

    // How far apart the scales lie, in the layout's own units. Where none differs, that is 0.
    int tile_scales = 0;
    int column_scales = 0;
    int row_scales = 0;
};

/// Of 16 bytes, in 32 values.
constexpr int chunks_of(Reader reader) {
    switch (reader) {
        case Reader::bf16:
            return 4;
        case Reader::fp8:
        case Reader::fp8_blocks:
        case Reader::int8:
            return 2;
        default:
            return 1;
    }
}

/// For 32 values, if they share none with others.
constexpr int scale_bytes_of(Reader reader) {
    switch (reader) {
        case Reader::bf16:
            return 0;
        case Reader::fp8:
        case Reader::fp8_blocks:
            return 4;
        case Reader::int8:
        case Reader::int4:
        case Reader::nvfp4:
            return 2;
        default:
            return 1;
    }
}

/// What the kernels read the other operand as.
constexpr Encoding input_of(Reader reader) {
    switch (reader) {
        case Reader::mxfp4_by_fp4:
            return Encoding::mxfp4;
        case Reader::mxfp4_by_fp8:
            return Encoding::mxfp8;
        default:
            return Encoding::bf16;
    }
}

}  // namespace halfbyte::gpu
