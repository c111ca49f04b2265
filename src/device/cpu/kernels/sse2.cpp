// For any x86-64 CPU. Correct, and several times slower than AVX2.

#include <emmintrin.h>

#include "device/cpu/kernels/table.h"

namespace halfbyte {
namespace {

using Shorts8 = std::int16_t __attribute__((vector_size(16)));

struct Sse2 {
    using Floats = Floats4;
    using Ints = Ints4;
    using Halves = Halves8;
    using Longs = Longs2;

    static constexpr int kLanes = 4;
    static constexpr int kTileRows = 4;
    static constexpr int kFewRows = 1;
    static constexpr int kHeldVectors = 1;
    static constexpr int kHeldRows = 1;

    HB_INLINE static Floats fma(Floats a, Floats b, Floats c) { return a * b + c; }

    HB_INLINE static Ints widen_bytes(const std::byte* from) {
        const __m128i zero = _mm_setzero_si128();
        const __m128i bytes = _mm_cvtsi32_si128(load<std::int32_t>(from));
        return bits_as<Ints>(_mm_unpacklo_epi16(_mm_unpacklo_epi8(bytes, zero), zero));
    }

    HB_INLINE static Ints widen_halves(const std::byte* from) {
        return bits_as<Ints>(_mm_unpacklo_epi16(_mm_loadu_si64(from), _mm_setzero_si128()));
    }

    HB_INLINE static Floats from_f16_bits(Ints codes) {
        const Ints rest = codes & 0x7FFF;
        const auto subnormal = bits_as<Ints>(__builtin_convertvector(rest, Floats) * 0x1p-24F);
        const Ints normal = (rest << 13) + ((112 << 23) & (rest >= 0x7C00)) + (112 << 23);
        return bits_as<Floats>((rest < 0x0400 ? subnormal : normal) | ((codes & 0x8000) << 16));
    }

    HB_INLINE static Floats from_f16(const std::byte* from) {
        return from_f16_bits(widen_halves(from));
    }

    HB_INLINE static Floats e4m3_over_256(const std::byte* from) {
        const Ints codes = widen_bytes(from);
        return from_f16_bits(((codes & 0x80) << 8) | ((codes & 0x7F) << 7));
    }

    HB_INLINE static Ints to_bf16(Floats first, Floats second) {
        return round_to_bf16<Sse2>(first, second);
    }

    HB_INLINE static Bytes16 narrow(const Ints* sixteen) {
        const auto halves = [](const Ints* eight) {
            return _mm_packs_epi32(bits_as<__m128i>(eight[0]), bits_as<__m128i>(eight[1]));
        };
        return bits_as<Bytes16>(_mm_packs_epi16(halves(sixteen), halves(sixteen + 2)));
    }

    /// SSE2 has no table look-up: the doubled magnitudes 0 1 2 3 4 6 8 12 are built up in steps.
    HB_INLINE static Ints decode_fp4(Ints packed) {
        const auto codes = bits_as<Bytes16>(packed);
        const Bytes16 index = codes & 7;
        const Bytes16 doubled = index + ((index - 4) & (index > 4)) + (2 & (index == 7));
        return bits_as<Ints>(kWeightOffset + (codes > 7 ? -doubled : doubled));
    }

    HB_INLINE static Ints add_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
        const auto dot = [](Shorts8 left, Shorts8 right) {
            return bits_as<Ints>(_mm_madd_epi16(bits_as<__m128i>(left), bits_as<__m128i>(right)));
        };
        const auto small = bits_as<Shorts8>(unsigned_bytes);
        const auto mixed = bits_as<Shorts8>(signed_bytes);
        return sums + dot(small & 0xFF, (mixed << 8) >> 8) + dot((small >> 8) & 0xFF, mixed >> 8);
    }

    HB_INLINE static std::int32_t offset_correction(const std::int32_t* words, int offset) {
        const auto offsets = splat<Ints>(offset * 0x01010101);
        const Ints first = add_byte_products(Ints{}, offsets, load<Ints>(words));
        return -fold(add_byte_products(first, offsets, load<Ints>(words + 4)), kAdd);
    }

    struct Dots {
        static constexpr bool kFillsLanes = true;
        static constexpr std::int32_t kFlippedBits = kInt8OffsetBits;

        HB_INLINE static Ints start(std::int32_t correction) { return splat<Ints>(correction); }
        HB_INLINE static Ints finish(Ints sums) { return sums; }

        HB_INLINE static Ints add(Ints sums, Ints weights, Ints word) {
            return add_byte_products(sums, weights, word);
        }
    };

    using Fp4Dots = Dots;
    using Int8Dots = Dots;
};

}  // namespace

extern const Kernels kSse2Kernels =
    make_kernels<Sse2>("sse2", "slow, for CPUs without AVX2; FP4 and integers by int8 activations");

}  // namespace halfbyte
