#pragma once

// The light kernels, which pass over each row once or twice.

#include "device/gpu/arguments/common.h"

#define HALFBYTE_ROW_KERNELS(X)                 \
    X(sum, SumParts, sum_parts)                 \
    X(gather_rows, op::GatherRows, gather_rows) \
    X(encode, Encode, encode)                   \
    X(rms_norm, Normalize, rms_norm)            \
    X(layer_norm, op::LayerNorm, layer_norm)    \
    X(rope_angles, op::RopeAngles, rope_angles) \
    X(rotate, op::Rotate, rotate)               \
    X(store, StoreRows, store_rows)

namespace halfbyte::gpu {

/// The heads of a row end up side by side.
struct Encode {
    Floats input;
    Encoding encoding = Encoding::bf16;
    Rows output;
};

/// Tensors of one shape, which may lie in other devices.
struct Parts {
    int count = 0;
    int head_stride = 0;
    std::int64_t row_stride = 0;
    std::array<const float*, kMaxGroupSize> data = {};
};

struct SumParts {
    Parts parts;
    Floats output;
};

struct Normalize {
    Floats input;
    Parts addends;
    const float* weight = nullptr;
    float epsilon = 0;
    Floats output;
    Encoding encoding = Encoding::bf16;
    Rows encoded;  // optional
};

struct StoreRows {
    Batch batch;
    Floats values;
    CacheView cache;
};

}  // namespace halfbyte::gpu
