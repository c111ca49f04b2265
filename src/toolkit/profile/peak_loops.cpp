#include "toolkit/profile/machine_limits.h"

namespace halfbyte {
namespace {

constexpr std::int64_t kRounds = 100'000;
constexpr int kChains = 12;  // enough to hide the latency, and few enough for 16 registers

using Vector128 [[gnu::vector_size(16)]] = float;

// A macro, since a template can take neither a target nor assembly. In `code`, %0 is a sum, %1 is
// scratch and %2 is a factor.
// NOLINTBEGIN(bugprone-macro-parentheses): assembly cannot stand in them
#define HB_PEAK_LOOP(name, isa, Vector, code, multiply_adds)                  \
    [[gnu::target(isa)]] std::int64_t name() {                                \
        Vector sums[kChains] = {};                                            \
        Vector scratch = {};                                                  \
        const Vector factor = scratch + 1;                                    \
        for (std::int64_t round = 0; round < kRounds; ++round) {              \
            _Pragma("GCC unroll 16") for (auto& sum : sums) {                 \
                asm volatile(code : "+x"(sum), "=&x"(scratch) : "x"(factor)); \
            }                                                                 \
        }                                                                     \
        return kRounds * kChains * (multiply_adds);                           \
    }
// NOLINTEND(bugprone-macro-parentheses)

#ifdef __x86_64__

using Vector256 [[gnu::vector_size(32)]] = float;
using Vector512 [[gnu::vector_size(64)]] = float;

HB_PEAK_LOOP(int8_avx512, "avx512f", Vector512, "vpdpbusd %2, %2, %0", 64)
HB_PEAK_LOOP(bf16_avx512, "avx512f", Vector512, "vdpbf16ps %2, %2, %0", 32)
HB_PEAK_LOOP(f32_avx512, "avx512f", Vector512, "vfmadd231ps %2, %2, %0", 16)
HB_PEAK_LOOP(int8_avx2, "avx2", Vector256, "vpmaddubsw %2, %2, %1; vpaddw %1, %0, %0", 32)
HB_PEAK_LOOP(f32_avx2, "avx2", Vector256, "vfmadd231ps %2, %2, %0", 8)
HB_PEAK_LOOP(int8_sse2, "sse2", Vector128, "movdqa %2, %1; pmaddwd %2, %1; paddd %1, %0", 8)
HB_PEAK_LOOP(f32_sse2, "sse2", Vector128, "movaps %2, %1; mulps %2, %1; addps %1, %0", 4)

}  // namespace

PeakLoop peak_loop(Arithmetic kind, std::string_view kernels) {
    const bool int8 = kind == Arithmetic::int8;
    if (kind == Arithmetic::bf16 && kernels == "avx512-bf16") {
        return {"vdpbf16ps", bf16_avx512};
    }
    if (kernels.starts_with("avx512")) {
        return int8 ? PeakLoop{"vpdpbusd", int8_avx512} : PeakLoop{"vfmadd231ps", f32_avx512};
    }
    if (kernels == "avx2") {
        return int8 ? PeakLoop{"vpmaddubsw", int8_avx2} : PeakLoop{"vfmadd231ps", f32_avx2};
    }
    return int8 ? PeakLoop{"pmaddwd", int8_sse2} : PeakLoop{"mulps", f32_sse2};
}

#else

HB_PEAK_LOOP(int8_i8mm, "arch=armv8.2-a+i8mm", Vector128, "smmla %0.4s, %2.16b, %2.16b", 32)
HB_PEAK_LOOP(bf16_i8mm, "arch=armv8.2-a+bf16", Vector128, "bfdot %0.4s, %2.8h, %2.8h", 8)
HB_PEAK_LOOP(int8_dotprod, "arch=armv8.2-a+dotprod", Vector128, "sdot %0.4s, %2.16b, %2.16b", 16)
HB_PEAK_LOOP(int8_neon, "arch=armv8-a", Vector128, "smull %1.8h, %2.8b, %2.8b; sadalp %0.4s, %1.8h",
             8)
HB_PEAK_LOOP(f32_neon, "arch=armv8-a", Vector128, "fmla %0.4s, %2.4s, %2.4s", 4)

}  // namespace

PeakLoop peak_loop(Arithmetic kind, std::string_view kernels) {
    const bool i8mm = kernels == "neon-i8mm";
    if (kind == Arithmetic::bf16 && i8mm) {
        return {"bfdot", bf16_i8mm};
    }
    if (kind != Arithmetic::int8) {
        return {"fmla", f32_neon};
    }
    if (i8mm) {
        return {"smmla", int8_i8mm};
    }
    return kernels == "neon-dotprod" ? PeakLoop{"sdot", int8_dotprod}
                                     : PeakLoop{"smull", int8_neon};
}

#endif

}  // namespace halfbyte
