// The AVX-512 kernels' own source, compiled against SIMDe's portable versions of the intrinsics.

// Clang declares this type too, and differently. The kernels do not use it.
#include <emmintrin.h>
#define __m128bh simde_unused_m128bh  // NOLINT(bugprone-reserved-identifier)

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_INLINE
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/cvts.h>
#include <simde/x86/avx512/dpbf16.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/shuffle.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/numbers.h"
#include "device/emulation/kernels_under_test.h"

namespace {

template <class To, class ToLane, class FromLane, class From, class Convert>
[[gnu::noinline]] To convert_lanes(From from, Convert convert) {
    const auto lanes = std::bit_cast<std::array<FromLane, sizeof from / sizeof(FromLane)>>(from);
    std::array<ToLane, sizeof(To) / sizeof(ToLane)> converted{};
    std::ranges::transform(lanes, converted.begin(), convert);
    return std::bit_cast<To>(converted);
}

[[gnu::target_clones("fma", "default")]] __m512 fused_multiply_add(__m512 a, __m512 b, __m512 c) {
    for (int lane = 0; lane < 16; ++lane) {
        c[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
    }
    return c;
}

}  // namespace

// Debian 12's SIMDe lacks these, or does not fuse them.
// NOLINTBEGIN(bugprone-reserved-identifier)
#undef _mm512_fmadd_ps
#define _mm512_fmadd_ps fused_multiply_add
#define _mm512_cvtepu8_epi32(a) convert_lanes<__m512i, int, std::uint8_t>(a, std::identity{})
#undef _mm512_cvtepi8_epi16
#define _mm512_cvtepi8_epi16(a) convert_lanes<__m512i, short, std::int8_t>(a, std::identity{})
#define _mm512_cvtepu16_epi32(a) convert_lanes<__m512i, int, std::uint16_t>(a, std::identity{})
#define _mm512_cvtph_ps(a) convert_lanes<__m512, float, std::uint16_t>(a, halfbyte::from_f16)
#define _mm512_cvtne2ps_pbh(high, low) \
    convert_lanes<__m512bh, std::uint16_t, float>(std::array{low, high}, halfbyte::to_bf16)
// NOLINTEND(bugprone-reserved-identifier)

// Unrolled and inlined, the emulation would take minutes to compile.
#define HB_UNROLL
#define HB_INLINE inline
#define HB_INLINE_LAMBDA
#define HB_PIN(vector)
#include "device/cpu/kernels/avx512_bf16.h"

namespace halfbyte {

std::vector<const Kernels*> kernels_under_test() {
    static constexpr Kernels kVnni = make_kernels<Avx512>("avx512-vnni-emulated", "");
    static constexpr Kernels kBf16 = make_kernels<Avx512Bf16>("avx512-bf16-emulated", "");

    std::vector<const Kernels*> all = usable_kernels();
    for (const Kernels* emulated : {&kVnni, &kBf16}) {
        if (std::ranges::none_of(all, [&](const Kernels* native) {
                return std::string_view(emulated->name).starts_with(native->name);
            })) {
            all.push_back(emulated);
        }
    }
    return all;
}

}  // namespace halfbyte
