#pragma once

// What the vendors' products of keys and queries have in common.

#include "device/gpu/arguments/indexer.h"
#include "device/gpu/kernels/block.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// A row's queries are one slab or two. Heads past the last have a weight of zero.
inline constexpr int kSlabHeads = 32;
inline constexpr int kKeyPieces = kMostIndexWidth / kPiece;

/// Quarter `held_piece()` of a key, in BF16. A matrix instruction would have a lane hold other
/// columns, so the queries are reordered to match, and a lane reads neighbouring bytes.
using KeyQuarter = std::array<Words, kKeyPieces / 4>;

/// The larger of two integers is one instruction, where that of floats may be two.
HALFBYTE_DEVICE float add_rectified(float sum, float weight, float dot) {
    return __builtin_fmaf(weight, std::bit_cast<float>(greater(std::bit_cast<int>(dot), 0)), sum);
}

/// Four lanes, `distance` apart, each have a part of four sums. The i-th gets the total of sum i.
HALFBYTE_DEVICE float total_own_sum(Float4 parts, int distance) {
    const auto fold = [](float first, float second, int bit) {
        const bool keeps_second = (lane() & bit) != 0;
        return (keeps_second ? second : first) + swap_lanes(keeps_second ? first : second, bit);
    };
    const float low = fold(parts[0], parts[1], distance);
    const float high = fold(parts[2], parts[3], distance);
    return fold(low, high, 2 * distance);
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
