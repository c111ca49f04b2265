#pragma once

// Include the intrinsics first: the real ones, or in tests an emulation of them.

#include "device/cpu/kernels/table.h"

namespace halfbyte {
namespace {

struct Avx512 {
    using Floats = Floats16;
    using Ints = Ints16;
    using Halves = Halves32;
    using Longs = Longs8;

    static constexpr int kLanes = 16;
    static constexpr int kTileRows = 12;
    static constexpr int kFewRows = 6;
    static constexpr int kHeldVectors = 2;
    static constexpr int kHeldRows = 4;

    HB_INLINE static Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

    HB_INLINE static Ints widen_bytes(const std::byte* from) {
        return bits_as<Ints>(_mm512_cvtepu8_epi32(load<__m128i>(from)));
    }

    HB_INLINE static Ints widen_halves(const std::byte* from) {
        return bits_as<Ints>(_mm512_cvtepu16_epi32(load<__m256i>(from)));
    }

    HB_INLINE static Floats from_f16(const std::byte* from) {
        return _mm512_cvtph_ps(load<__m256i>(from));
    }

    /// E4M3's bits, moved to their places in an F16, have this value; subnormals too.
    HB_INLINE static Floats e4m3_over_256(const std::byte* from) {
        const __m256i shifted = _mm256_slli_epi16(_mm256_cvtepi8_epi16(load<__m128i>(from)), 7);
        return _mm512_cvtph_ps(_mm256_andnot_si256(_mm256_set1_epi16(0x4000), shifted));
    }

    HB_INLINE static Ints to_bf16(Floats first, Floats second) {
        return round_to_bf16<Avx512>(first, second);
    }

    HB_INLINE static Bytes16 narrow(const Ints* sixteen) {
        return bits_as<Bytes16>(_mm512_cvtsepi32_epi8(bits_as<__m512i>(*sixteen)));
    }

    HB_INLINE static Ints decode_fp4(Ints codes) {
        const __m512i table = _mm512_broadcast_i32x4(bits_as<__m128i>(kUnsignedWeights));
        return bits_as<Ints>(_mm512_shuffle_epi8(table, bits_as<__m512i>(codes)));
    }

    HB_INLINE static std::int32_t offset_correction(const std::int32_t* words, int offset) {
        const __m256i sums = _mm256_dpbusd_epi32(_mm256_setzero_si256(), _mm256_set1_epi8(offset),
                                                 load<__m256i>(words));
        return -fold(bits_as<Ints8>(sums), kAdd);
    }

    struct Dots {
        static constexpr bool kFillsLanes = true;
        static constexpr std::int32_t kFlippedBits = kInt8OffsetBits;

        HB_INLINE static Ints start(std::int32_t correction) { return splat<Ints>(correction); }
        HB_INLINE static Ints finish(Ints sums) { return sums; }

        HB_INLINE static Ints add(Ints sums, Ints weights, Ints word) {
            sums = bits_as<Ints>(_mm512_dpbusd_epi32(
                bits_as<__m512i>(sums), bits_as<__m512i>(weights), bits_as<__m512i>(word)));
            HB_PIN(sums);
            return sums;
        }
    };

    using Fp4Dots = Dots;
    using Int8Dots = Dots;
};

}  // namespace
}  // namespace halfbyte
