#include <immintrin.h>

#include "device/cpu/kernels/table.h"

namespace halfbyte {
namespace {

struct Avx2 {
    using Floats = Floats8;
    using Ints = Ints8;
    using Halves = Halves16;
    using Longs = Longs4;

    static constexpr int kLanes = 8;
    static constexpr int kTileRows = 6;
    static constexpr int kFewRows = 2;
    static constexpr int kHeldVectors = 1;
    static constexpr int kHeldRows = 2;

    HB_INLINE static Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

    HB_INLINE static Ints widen_bytes(const std::byte* from) {
        return bits_as<Ints>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
    }

    HB_INLINE static Ints widen_halves(const std::byte* from) {
        return bits_as<Ints>(_mm256_cvtepu16_epi32(load<__m128i>(from)));
    }

    HB_INLINE static Floats from_f16(const std::byte* from) {
        return _mm256_cvtph_ps(load<__m128i>(from));
    }

    /// E4M3's bits, moved to their places in an F16, have this value; subnormals too.
    HB_INLINE static Floats e4m3_over_256(const std::byte* from) {
        const __m128i shifted = _mm_slli_epi16(_mm_cvtepi8_epi16(_mm_loadu_si64(from)), 7);
        return _mm256_cvtph_ps(_mm_andnot_si128(_mm_set1_epi16(0x4000), shifted));
    }

    /// The first or the second signed byte of each pair, shifted up in 16 bits. Bits of the other
    /// may remain below it.
    HB_INLINE static Ints shifted_codes(const std::byte* pairs, int second, int shift) {
        const auto codes = load<__m256i>(pairs);
        return bits_as<Ints>(second == 0
                                 ? _mm256_maddubs_epi16(_mm256_set1_epi16(1 << shift), codes)
                                 : _mm256_srai_epi16(codes, 8 - shift));
    }

    HB_INLINE static Floats half_from_f16(Ints sixteen, int half) {
        const auto halves = bits_as<__m256i>(sixteen);
        return _mm256_cvtph_ps(half == 0 ? _mm256_castsi256_si128(halves)
                                         : _mm256_extracti128_si256(halves, 1));
    }

    HB_INLINE static Ints to_bf16(Floats first, Floats second) {
        return round_to_bf16<Avx2>(first, second);
    }

    HB_INLINE static Bytes16 narrow(const Ints* sixteen) {
        const __m256i halves = _mm256_permute4x64_epi64(
            _mm256_packs_epi32(bits_as<__m256i>(sixteen[0]), bits_as<__m256i>(sixteen[1])), 0xD8);
        return bits_as<Bytes16>(
            _mm_packs_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
    }

    HB_INLINE static Ints decode_fp4(Ints codes) {
        const __m256i table = _mm256_broadcastsi128_si256(bits_as<__m128i>(kUnsignedWeights));
        return bits_as<Ints>(_mm256_shuffle_epi8(table, bits_as<__m256i>(codes)));
    }

    /// One correction for each 16-bit half of a lane.
    HB_INLINE static std::int32_t offset_correction(const std::int32_t* words, int offset) {
        const __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(offset), load<__m256i>(words));
        __m128i sums =
            _mm_add_epi16(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1));
        sums = _mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0x4E));
        sums = _mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0xB1));
        return _mm_cvtsi128_si32(_mm_sub_epi16(_mm_setzero_si128(), sums));
    }

    HB_INLINE static Ints add_pairs(__m256i halves) {
        return bits_as<Ints>(_mm256_madd_epi16(halves, _mm256_set1_epi16(1)));
    }

    /// Sums in 16 bits. They may wrap on the way, but end within 16 * 12 * 127 of zero.
    struct Fp4Dots {
        static constexpr bool kFillsLanes = false;

        HB_INLINE static Ints start(std::int32_t correction) { return splat<Ints>(correction); }
        HB_INLINE static Ints finish(Ints sums) { return add_pairs(bits_as<__m256i>(sums)); }

        HB_INLINE static Ints add(Ints sums, Ints weights, Ints word) {
            const __m256i pairs =
                _mm256_maddubs_epi16(bits_as<__m256i>(weights), bits_as<__m256i>(word));
            sums = bits_as<Ints>(_mm256_add_epi16(bits_as<__m256i>(sums), pairs));
            HB_PIN(sums);
            return sums;
        }
    };

    /// An offset weight would saturate the sums of pairs, so its sign moves to the activation.
    struct Int8Dots {
        static constexpr std::int32_t kFlippedBits = 0;

        HB_INLINE static Ints start(std::int32_t /*correction*/) { return Ints{}; }
        HB_INLINE static Ints finish(Ints sums) { return sums; }

        HB_INLINE static Ints add(Ints sums, Ints weights, Ints word) {
            const auto bytes = bits_as<__m256i>(weights);
            sums += add_pairs(_mm256_maddubs_epi16(
                _mm256_abs_epi8(bytes), _mm256_sign_epi8(bits_as<__m256i>(word), bytes)));
            HB_PIN(sums);
            return sums;
        }
    };
};

}  // namespace

extern const Kernels kAvx2Kernels =
    make_kernels<Avx2>("avx2", "FP4 and integers by int8 activations, all else by float32");

}  // namespace halfbyte
