#pragma once

// Cached tokens stay as they are stored in shared memory, and become operands on their way to the
// matrix instruction. FP8 codes are multiplied as they are, which is exact, and scaled afterwards.

#include "device/gpu/kernels/portion.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::attention {

inline constexpr int kStageKeys = kLanes;

/// Its size is an odd number of 16 bytes, which spreads a column over the banks.
template <bool kFp8>
struct alignas(Words) Token {
    static constexpr int kValueBytes = kFp8 ? 1 : 2;

    std::array<std::byte, kMostValueWidth * kValueBytes> columns;
    std::array<float, kScaleGroups> scales;  // only in FP8
    std::array<std::uint16_t, kMostRopeWidth> rope;
};

template <bool kFp8>
using TokenStage = std::array<Token<kFp8>, kStageKeys>;

/// So many neighbouring threads copy one token.
inline constexpr int kTokenThreads = kThreads / kStageKeys;

/// A thread's share of them, in copies of `kBytes`, of which it makes `kAtOnce` in a turn.
template <int kBytes, int kAtOnce>
HALFBYTE_DEVICE void copy_bytes(void* to, const std::byte* from, int bytes) {
    constexpr int kStep = kTokenThreads * kBytes;
    const int own = static_cast<Word>(isa::afresh(thread())) % kTokenThreads * kBytes;
#pragma unroll 1
    for (int first = 0; first < bytes; first += kAtOnce * kStep) {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            if (const int place = own + first + i * kStep; place < bytes) {
                isa::copy_async<kBytes>(static_cast<std::byte*>(to) + place, from + place);
            }
        }
    }
}

/// To the columns from `column`.
template <TokenLayout kLayout, bool kFp8>
HALFBYTE_DEVICE void copy_vector(const CacheView& cache, const std::byte* from, Token<kFp8>& to,
                                 int column) {
    if constexpr (is_full(kLayout)) {
        copy_bytes<sizeof(Words), 8>(&to, from, cache.vector_bytes());
    } else if constexpr (!kFp8) {
        copy_bytes<sizeof(Words), 2>(&to.columns[2 * column], from, cache.vector_bytes());
    } else {
        // With fewer than four scales, a vector is aligned only to a word.
        copy_bytes<sizeof(Word), 4>(&to.columns[column], from, cache.width);
        copy_bytes<sizeof(Word), 1>(&to.scales[column / kCacheScaleWidth], from + cache.width,
                                    cache.vector_bytes() - cache.width);
    }
}

template <TokenLayout kLayout, bool kFp8>
HALFBYTE_DEVICE void copy_token(const AttendKeys& args, int slot, int head, Token<kFp8>& to) {
    copy_vector<kLayout>(args.keys, at(args.keys, slot, head), to, 0);
    if (args.first_value > 0) {
        copy_vector<kLayout>(args.values, at(args.values, slot, head), to, kMostValueWidth / 2);
    } else {
        copy_bytes<sizeof(Words), 1>(to.rope.data(), at(args.rope, slot), 2 * args.rope.width);
    }
}

/// Moved into BF16, an FP8 code is 2^-120 of its value. The other operand is multiplied by this,
/// and so is the result, which keeps both well inside their ranges.
inline constexpr float kFp8Lift = 0x1p60F;

/// Bytes 0 and 2 of four, or 1 and 3. It takes three integer instructions, and no conversion.
HALFBYTE_DEVICE Word fp8_pair(Word codes, bool odd) {
    return isa::pick_bytes(codes, 0, odd ? 0xB391 : 0xA280) << 4 & 0x87F087F0;
}

/// The first operands of two instructions.
using RowOperands = std::array<Words, 2>;

/// The second operands of two instructions: 32 values of each of 8 heads.
using HeadOperands = Words;

/// Of 32 values of the lane's head, in the order in which `key_operands` has the keys'.
template <bool kFp8>
HALFBYTE_DEVICE HeadOperands query_operands(const std::byte* values) {
    const auto pair = [&](int index) { return load<Word>(values + sizeof(Word) * index); };
    HeadOperands operands = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
        if constexpr (kFp8) {
            const Word one = pair(8 * i + 2 * held_piece());
            const Word other = pair(8 * i + 2 * held_piece() + 1);
            const auto lifted = [](Word low, Word high) {
                return isa::pack_bf16(from_bf16(low) * kFp8Lift, from_bf16(high) * kFp8Lift);
            };
            operands[2 * i] = lifted(one, other);
            operands[2 * i + 1] = lifted(one >> 16, other >> 16);
        } else {
            operands[2 * i] = pair(8 * i + held_piece());
            operands[2 * i + 1] = pair(8 * i + 4 + held_piece());
        }
    }
    return operands;
}

/// Of 32 columns of 16 keys. The lane's `token` is number `lane()` % 16 of them.
template <bool kFp8>
HALFBYTE_DEVICE RowOperands key_operands(const Token<kFp8>& token, int column) {
    const std::byte* values =
        &token.columns[column * Token<kFp8>::kValueBytes + lane() / kTile * sizeof(Words)];
    const Words first = isa::load_matrices<false>(values);
    if constexpr (kFp8) {
        return {Words{fp8_pair(first[0], false), fp8_pair(first[1], false),
                      fp8_pair(first[0], true), fp8_pair(first[1], true)},
                Words{fp8_pair(first[2], false), fp8_pair(first[3], false),
                      fp8_pair(first[2], true), fp8_pair(first[3], true)}};
    } else {
        return {first, isa::load_matrices<false>(values + 2 * sizeof(Words))};
    }
}

/// 16 columns of all keys of a stage, transposed, as they are stored.
template <bool kFp8>
struct ValueTile {
    /// The column of a lane's upper or lower sums.
    static HALFBYTE_DEVICE int held_column(int lower) {
        return kFp8 ? 2 * held_row(0) + lower : held_row(lower);
    }

    HALFBYTE_DEVICE void read(const TokenStage<kFp8>& tokens, int column) {
        if constexpr (kFp8) {
            stored[0] = isa::load_matrices<true>(&tokens[lane()].columns[column]);
        } else {
            const int key = lane() / kTile * 8 + lane() % 8;
            const int place = 2 * (column + lane() / 8 % 2 * kPiece);
            stored = {isa::load_matrices<true>(&tokens[key].columns[place]),
                      isa::load_matrices<true>(&tokens[kTile + key].columns[place])};
        }
    }

    HALFBYTE_DEVICE RowOperands operands() const {
        if constexpr (kFp8) {
            const Words codes = stored[0];
            return {Words{fp8_pair(codes[0], false), fp8_pair(codes[0], true),
                          fp8_pair(codes[1], false), fp8_pair(codes[1], true)},
                    Words{fp8_pair(codes[2], false), fp8_pair(codes[2], true),
                          fp8_pair(codes[3], false), fp8_pair(codes[3], true)}};
        } else {
            return stored;
        }
    }

    std::array<Words, Token<kFp8>::kValueBytes> stored;
};

/// Sum i of lane 4g + t is of row g + 8 * (i / 2) and head 2t + i % 2.
HALFBYTE_DEVICE Float4 multiply_heads(const RowOperands& rows, HeadOperands heads, Float4 sums) {
    sums = isa::mma_m16n8k16_bf16(rows[0], {heads[0], heads[1]}, sums);
    return isa::mma_m16n8k16_bf16(rows[1], {heads[2], heads[3]}, sums);
}

inline constexpr int kTileHeads = 8;

HALFBYTE_DEVICE int held_head(int tile, int sum) {
    return tile * kTileHeads + 2 * held_piece() + sum % 2;
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::attention
