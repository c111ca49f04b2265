#pragma once

// What the ops share in turning their arguments into those of a kernel.

#include "device/gpu/device.h"

namespace halfbyte::gpu {

inline int most_keys(const Device& device, const Batch& batch) {
    return batch.most_keys > 0 ? batch.most_keys : device.context_length;
}

inline Rows rows_of(const Floats& tensor) {
    const std::int64_t room = value_room(tensor.format);
    return {tensor ? reinterpret_cast<std::byte*>(tensor.memory) + tensor.offset * room : nullptr,
            tensor.row_stride * room, tensor.head_stride, tensor.heads * tensor.width,
            tensor.format};
}

/// For a tensor that a kernel reads or writes in pieces.
inline Rows in_pieces(const Floats& tensor) {
    const std::int64_t steps = tensor.offset | tensor.row_stride | tensor.head_stride;
    ensure(steps * value_room(tensor.format) % sizeof(Words) == 0 && tensor.width % kPiece == 0,
           "a tensor's rows are whole pieces, aligned to 16 bytes");
    return rows_of(tensor);
}

/// For one that a kernel gets as it is.
inline void check_float_pieces(const Floats& tensor) {
    ensure(in_pieces(tensor).encoding == Encoding::f32, "a tensor's values are of its own type");
}

inline CacheView view_of(const Cache& cache) {
    const CacheShape& shape = cache.shape;
    ensure(shape.format != CacheFormat::f32 && shape.width % kMxBlock == 0,
           "a GPU's cache holds whole blocks of BF16 or FP8");
    return {reinterpret_cast<std::byte*>(cache.memory) + cache.first_slot * shape.token_bytes(),
            static_cast<int>(shape.token_bytes()), shape.width,
            shape.format == CacheFormat::fp8_e4m3};
}

inline Normalize normalize_of(const op::RmsNorm& args, const Rows& encoded) {
    return {.input = in_pieces(args.input),
            .weight = address_of(args.weight),
            .epsilon = args.epsilon,
            .width = args.input.width,
            .output = in_pieces(args.output),
            .encoded = encoded};
}

inline void check_limit(std::string_view what, int size, int most) {
    if (size > most) {
        fail("the GPU kernels take at most {} {}, but the model has {}", most, what, size);
    }
}

inline Turning turning_of(const Floats& angles, int width, RopePairing pairing) {
    if (width % (2 * kPiece) != 0) {
        fail("the GPU kernels turn multiples of {} values, but the model's RoPE turns {}",
             2 * kPiece, width);
    }
    return {address_of(angles), angles.row_stride, width, pairing};
}

/// Those of some rows, from `first_row`. A `rotate` without tensors turns nothing.
inline Queries queries_of(const Floats& queries, const op::Rotate& rotate, int first_row) {
    const auto rest = [&](const Floats& all) {
        return all.row_range(first_row, all.rows - first_row);
    };
    Queries found = {
        .values = in_pieces(rest(queries)), .heads = queries.heads, .width = queries.width};
    if (rotate.output) {
        ensure(rotate.output.memory == queries.memory, "a fused rotation is of the queries");
        ensure(!rotate.backwards, "a fused rotation turns forwards");
        found.unturned = in_pieces(rest(rotate.input));
        found.turning = turning_of(rest(rotate.angles), rotate.input.width, rotate.pairing);
        found.first_turned = static_cast<int>(rotate.output.offset - queries.offset);
    }
    return found;
}

}  // namespace halfbyte::gpu
