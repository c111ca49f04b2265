#pragma once

#include "device/gpu/device.h"

namespace halfbyte::gpu {

/// A matrix on the device, in the layout that `Weight` describes. F16 and F32 are held in BF16.
struct PackedWeight final : Matrix {
    PackedWeight(const StoredMatrix& stored, Device& device);

    Weight weight;
    Reader reader;  // the one that unpacks it
};

inline const PackedWeight& packed(const Matrix* matrix) {
    return *static_cast<const PackedWeight*>(matrix);
}

}  // namespace halfbyte::gpu
