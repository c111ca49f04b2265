#pragma once

#include "device/cpu/kernels/avx512.h"

namespace halfbyte {
namespace {

struct Avx512Bf16 : Avx512 {
    HB_INLINE static Ints to_bf16(Floats first, Floats second) {
        return bits_as<Ints>(_mm512_cvtne2ps_pbh(second, first));
    }

    /// Moves the bits and changes the bias. The subnormal codes come from a table.
    HB_INLINE static Ints e4m3_to_bf16(const std::byte* from) {
        constexpr Halves kSubnormals = {0, 0x3B00, 0x3B80, 0x3BC0, 0x3C00, 0x3C20, 0x3C40, 0x3C60};
        const auto codes = bits_as<Halves>(_mm512_cvtepi8_epi16(load<__m256i>(from)));
        const Halves rest = codes & 0x7F;
        const auto small = bits_as<Halves>(
            _mm512_permutexvar_epi16(bits_as<__m512i>(codes), bits_as<__m512i>(kSubnormals)));
        const Halves magnitude = rest < 8 ? small : (rest << 4) + (120 << 7);
        return bits_as<Ints>(magnitude | (codes & 0x8000));
    }

    HB_INLINE static Floats add_bf16_pairs(Floats sum, Ints left, Ints right) {
        return _mm512_dpbf16_ps(sum, bits_as<__m512bh>(left), bits_as<__m512bh>(right));
    }
};

}  // namespace
}  // namespace halfbyte
