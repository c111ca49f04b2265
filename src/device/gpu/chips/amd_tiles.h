#pragma once

// Where the lanes of a CDNA wave hold a matrix instruction's operands and results.

namespace halfbyte::gpu::HALFBYTE_CHIP {

inline constexpr int kLanes = 64;

/// An operand is 16 rows of 4 pieces. A lane holds one piece of `kHeld` rows.
inline constexpr int kHeld = 1;
using Fragment = std::array<Words, kHeld>;

HALFBYTE_DEVICE int held_row(int /*index*/) {
    return isa::thread() % 16;
}

HALFBYTE_DEVICE int held_piece() {
    return isa::thread() % kLanes / 16;
}

/// A lane's share of the 16 x 16 results. Rows are the left operand's, columns the right one's.
inline constexpr int kSums = 4;
using Sums = Float4;

HALFBYTE_DEVICE int sum_row(int index) {
    return 4 * held_piece() + index;
}

HALFBYTE_DEVICE int sum_column(int /*index*/) {
    return isa::thread() % 16;
}

/// Replaces each result with the total of its column.
HALFBYTE_DEVICE Sums total_columns(const Sums& sums) {
    float total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (int distance = 16; distance < kLanes; distance *= 2) {
        total += std::bit_cast<float>(isa::swap_lanes(std::bit_cast<Word>(total), distance));
    }
    return Sums{total, total, total, total};
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
