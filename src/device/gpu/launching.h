#pragma once

// What the ops share in turning their arguments into those of a kernel.

#include "device/gpu/device.h"

namespace halfbyte::gpu {

/// No kernel reads the length of the page tables. It grows, and would make each step a new graph.
inline Batch steady(Batch batch) {
    batch.page_tables.rows = 0;
    return batch;
}

template <class Op>
Op with_steady_batch(Op args) {
    args.batch = steady(args.batch);
    return args;
}

inline Batch some_rows(const Batch& batch, int first, int count) {
    Batch some = steady(batch);
    some.positions = batch.positions.row_range(first, count);
    some.first_pages = batch.first_pages.row_range(first, count);
    return some;
}

inline Rows byte_rows(const Floats& tensor) {
    constexpr std::int64_t kBytes = sizeof(float);
    return {reinterpret_cast<std::byte*>(address_of(tensor)), tensor.row_stride * kBytes,
            tensor.head_stride * kBytes};
}

/// For a tensor that a kernel reads or writes in pieces.
inline Floats in_pieces(const Floats& tensor) {
    ensure((tensor.offset | tensor.row_stride | tensor.head_stride) % 4 == 0 &&
               tensor.width % kPiece == 0,
           "a tensor's rows are whole pieces, aligned to 16 bytes");
    return tensor;
}

inline CacheView view_of(const Cache& cache) {
    const CacheShape& shape = cache.shape;
    ensure(shape.format != CacheFormat::f32 && shape.width % kMxBlock == 0,
           "a GPU's cache holds whole blocks of BF16 or FP8");
    return {
        {reinterpret_cast<std::byte*>(cache.memory), static_cast<std::int64_t>(shape.token_bytes()),
         static_cast<std::int64_t>(shape.vector_bytes())},
        shape.width,
        shape.format == CacheFormat::fp8_e4m3};
}

inline void check_limit(std::string_view what, int size, int most) {
    if (size > most) {
        fail("the GPU kernels take at most {} {}, but the model has {}", most, what, size);
    }
}

}  // namespace halfbyte::gpu
