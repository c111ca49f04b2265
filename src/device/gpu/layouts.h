#pragma once

// The two layouts that `Weight` describes: steps for AMD, and slabs for NVIDIA.

#include "device/gpu/packed_weight.h"

namespace halfbyte::gpu {

/// Hands `take` each band with its first tile. F16 and F32 come as BF16.
void for_each_band(const StoredMatrix& stored, FunctionRef<void(int, const MatrixBand&)> take);

/// Each puts the values and scales on the device, and says in `matrix.weight` where they are.
void pack_in_steps(const StoredMatrix& stored, PackedWeight& matrix, Device& device);
void pack_in_slabs(const StoredMatrix& stored, PackedWeight& matrix, Device& device);

inline bool fp8_scales_cover(const MatrixShape& shape, int columns) {
    return shape.scale_columns >= shape.columns || shape.scale_columns % columns == 0;
}

/// Those of one block of 32 values, which take so many `bytes`.
inline const void* stored_scale(const MatrixBand& band, int row, int block, std::size_t bytes) {
    const MatrixShape& shape = band.shape;
    if (shape.format == WeightFormat::fp8) {
        return &band.scales[row * shape.scales_per_row() + block * kMxBlock / shape.scale_columns];
    }
    return &band.scale_codes[row * shape.scale_bytes_per_row() + block * bytes];
}

}  // namespace halfbyte::gpu
