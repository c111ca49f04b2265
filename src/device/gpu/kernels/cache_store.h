#pragma once

#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// The grid is (rows, heads).
HALFBYTE_DEVICE void store_rows(const StoreRows& args, Nothing& /*shared*/) {
    if (is_given(args.batch.read_only) && *at(args.batch.read_only, block().x) != 0) {
        return;
    }
    const int width = args.cache.width;
    for (int index = thread(); wave_is_below(index, width / kPiece); index += kThreads) {
        const Context context(args.batch, block().x);
        std::byte* vector = at(args.cache.slots, context.slot(context.position), block().y);
        const int column = index * kPiece;
        Piece values = {};
        if (column < width) {
            values = load_piece(at(args.values, block().x, block().y) + column);
        }
        if (!args.cache.fp8) {
            encode_piece(Encoding::bf16, values, vector, width, column, column < width);
            continue;
        }

        constexpr float kLeast = std::numeric_limits<float>::min() * kE4m3Max;
        const Word bits = largest_magnitude<kCacheScaleWidth / kPiece>(values);
        const float scale =
            bits < kInfinityBits ? greater(std::bit_cast<float>(bits), kLeast) / kE4m3Max : kNan;
#pragma unroll
        for (float& value : values) {
            value /= scale;
        }
        if (column < width) {
            store_fp8(vector + column, values);
            if (column % kCacheScaleWidth == 0) {
                store(vector + width + sizeof scale * (column / kCacheScaleWidth), scale);
            }
        }
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
