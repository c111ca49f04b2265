#pragma once

// Cached vectors stay as they are stored in shared memory, and become operands on their way to the
// matrix instruction. FP8 codes are multiplied as they are, which is exact, and scaled afterwards.

#include "device/gpu/kernels/rope.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// Moved into BF16, an FP8 code is 2^-120 of its value. The other operand is multiplied by this,
/// and so is the result, which keeps both well inside their ranges.
inline constexpr float kFp8Lift = 0x1p60F;

/// Bytes 0 and 2 of four, or 1 and 3.
HALFBYTE_DEVICE Word fp8_pair(Word codes, bool odd) {
    return isa::pick_bytes(codes, 0, odd ? 0xB391 : 0xA280) << 4 & 0x87F087F0;
}

/// The second operands of two instructions: 32 values of each of 8 heads.
using HeadOperands = Words;

/// Of 32 values of the lane's head, in the order in which `key_operands` has the keys'.
HALFBYTE_DEVICE HeadOperands load_query(const Queries& queries, int row, int head, int column,
                                        bool fp8) {
    const auto pair_at = [&](int place) {
        const Words piece = query_piece(queries, row, head, column + place / kPiece * kPiece);
        const int pair = place % kPiece / 2;
        return pair < 2 ? (pair == 0 ? piece[0] : piece[1]) : (pair == 2 ? piece[2] : piece[3]);
    };
    HeadOperands operands = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
        const int first = i * kTile + (fp8 ? 4 : 2) * held_piece();
        const Word one = pair_at(first);
        const Word other = pair_at(first + (fp8 ? 2 : 8));
        operands[2 * i] =
            fp8 ? isa::pack_bf16(from_bf16(one) * kFp8Lift, from_bf16(other) * kFp8Lift) : one;
        operands[2 * i + 1] =
            fp8 ? isa::pack_bf16(from_bf16(one >> 16) * kFp8Lift, from_bf16(other >> 16) * kFp8Lift)
                : other;
    }
    return operands;
}

/// Of 32 values of 16 keys. `values` are those of key `lane()` % 16.
HALFBYTE_DEVICE std::array<Words, 2> key_operands(const std::byte* values, bool fp8) {
    values += lane() / 16 * sizeof(Words);
    const Words first = isa::load_matrices<false>(values);
    if (!fp8) {
        return {first, isa::load_matrices<false>(values + 2 * sizeof(Words))};
    }
    return {Words{fp8_pair(first[0], false), fp8_pair(first[1], false), fp8_pair(first[0], true),
                  fp8_pair(first[1], true)},
            Words{fp8_pair(first[2], false), fp8_pair(first[3], false), fp8_pair(first[2], true),
                  fp8_pair(first[3], true)}};
}

/// Sum i of lane 4g + t is of row g + 8 * (i / 2) and head 2t + i % 2.
HALFBYTE_DEVICE Float4 multiply_heads(const std::array<Words, 2>& rows, HeadOperands heads,
                                      Float4 sums) {
    sums = isa::mma_m16n8k16_bf16(rows[0], {heads[0], heads[1]}, sums);
    return isa::mma_m16n8k16_bf16(rows[1], {heads[2], heads[3]}, sums);
}

/// Of a lane's sums, four to each tile of 8 heads.
HALFBYTE_DEVICE int held_head(int index) {
    return index / 4 * 8 + 2 * held_piece() + index % 2;
}

/// A position whose page is loaded a stage before its slot is needed.
class PendingSlot {
public:
    HALFBYTE_DEVICE void look_up(const Context& context, Word position) {
        page_ = load<int>(context.pages + position / context.page_size);
        in_page_ = static_cast<int>(position % context.page_size);
    }

    HALFBYTE_DEVICE std::int64_t slot(const Context& context) const {
        return std::int64_t{page_} * context.page_size + in_page_;
    }

private:
    int page_ = 0;
    int in_page_ = 0;
};

HALFBYTE_DEVICE float float_at(const std::byte* bytes) {
    return *reinterpret_cast<const float*>(bytes);
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
