#pragma once

#include "device/backend.h"
#include "device/gpu/device.h"

namespace halfbyte::gpu {

/// A matrix on the device, in the layout that `Weight` describes. F16 and F32 are held in BF16.
struct PackedWeight final : Matrix {
    PackedWeight(const StoredMatrix& stored, Device& device);

    Weight weight;
    Reader reader;         // the one that unpacks it
    bool has_wide_scales;  // it is FP8, and a row has one scale in each 128 columns
};

inline const PackedWeight& packed(const Matrix* matrix) {
    return *static_cast<const PackedWeight*>(matrix);
}

/// How a product runs: which kernels take it, and how its input is held.
struct Method {
    Reader reader = Reader::none;
    Encoding input = Encoding::bf16;

    auto operator<=>(const Method&) const = default;
};

Method method_of(const PackedWeight& matrix, ActivationFormat activations, Chip chip);

Method method_of_head(const PackedWeight& matrix, Chip chip);

/// For a matrix that is known only by its shape. FP8 is taken to have wide scales.
Method usual_method(const OpShape& shape, ActivationFormat activations, Chip chip);

}  // namespace halfbyte::gpu
