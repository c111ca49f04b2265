#pragma once

// Models of the instructions in targets/amd_matrix.inc.

#include "device/gpu/emulator/common_instructions.h"

namespace halfbyte::gpu::isa {

Float4 widen_e4m3_fnuz(Word codes);

/// The low or the high two of four codes. Only the scale's exponent counts.
template <bool kHigh>
Word e4m3_to_bf16(Word codes, float scale) {
    const Float4 values =
        widen_e4m3(codes) * std::bit_cast<float>(std::bit_cast<Word>(scale) & 0x7F800000);
    return pack_bf16(values[kHigh ? 2 : 0], values[kHigh ? 3 : 1]);
}

// No vendor says in what order these add. Each has its own here, so mixing them changes the bits.
Float4 mfma_16x16x32_bf16(Words a, Words b, Float4 c);
Float4 mfma_16x16x16_bf16(std::array<Word, 2> a, std::array<Word, 2> b, Float4 c);

/// A is FP4, and B is FP4 or else FP8. A's scale is the `a_byte`-th of its word.
template <bool kFp4>
Float4 mfma_scale_16x16x128(Words a, Word a_scale, const std::array<Words, 2>& b, Word b_scale,
                            Float4 c, int a_byte = 0);

// These only guide the compiler.

inline void keep_schedule() {}

template <int kProducts, int kReads, int kLoads>
void interleave() {}

}  // namespace halfbyte::gpu::isa
