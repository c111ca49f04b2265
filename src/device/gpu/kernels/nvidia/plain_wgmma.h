#pragma once

// A wave's share of a `wgmma`, spelled out for the chips that lack the instruction.

#include "device/gpu/arguments/common.h"

namespace halfbyte::gpu::isa {

/// As `multiply_async`, but it is done when it returns.
template <std::size_t kSums>
HALFBYTE_DEVICE void multiply_by_mma(Words a, const void* rows, int part,
                                     std::array<float, kSums>& sums, bool adds) {
    constexpr int kRows = 2 * kSums;
    constexpr int kRowsAtOnce = kRows == 8 ? 8 : 16;
    const int lane = thread() % 32;
    const int own_row = (lane / 16 * 8 + lane % 8) % kRowsAtOnce;
    const int own_piece = (part % 4 * 2 + lane / 8 % 2) ^ lane % 8;
    const Words* own =
        static_cast<const Words*>(rows) + 8 * (part / 4 * kRows + own_row) + own_piece;

#pragma unroll
    for (int row = 0; row < kRows; row += kRowsAtOnce) {
        const Words b = load_matrices<false>(own + 8 * row);
#pragma unroll
        for (int half = 0; half < kRowsAtOnce / 8; ++half) {
            float* some = &sums[row / 2 + 4 * half];
            const Float4 result =
                mma_m16n8k16_bf16(a, {b[2 * half], b[2 * half + 1]},
                                  adds ? Float4{some[0], some[1], some[2], some[3]} : Float4{});
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                some[i] = result[i];
            }
        }
    }
}

}  // namespace halfbyte::gpu::isa
