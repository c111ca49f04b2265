// The product of 64 x 16 values in the registers of four waves by 16 x N in shared memory. Only
// Hopper has the instruction, so for later chips it is spelled out with older ones.

#include "device/gpu/kernels/nvidia/plain_wgmma.h"

namespace halfbyte::gpu::isa {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#define HALFBYTE_NAMES_8 "%0, %1, %2, %3"
#define HALFBYTE_NAMES_16 HALFBYTE_NAMES_8 ", %4, %5, %6, %7"
#define HALFBYTE_NAMES_32 HALFBYTE_NAMES_16 \
    ", %8, %9, %10, %11, %12, %13, %14, %15"
#define HALFBYTE_NAMES_64 HALFBYTE_NAMES_32 \
    ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define HALFBYTE_NAMES_128 HALFBYTE_NAMES_64 \
    ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
    ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define HALFBYTE_NAMES_256 HALFBYTE_NAMES_128 \
    ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
    ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95" \
    ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110" \
    ", %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124" \
    ", %125, %126, %127"

#define HALFBYTE_FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define HALFBYTE_EIGHT(i) HALFBYTE_FOUR(i), HALFBYTE_FOUR(i + 4)
#define HALFBYTE_SIXTEEN(i) HALFBYTE_EIGHT(i), HALFBYTE_EIGHT(i + 8)
#define HALFBYTE_SUMS_8 HALFBYTE_FOUR(0)
#define HALFBYTE_SUMS_16 HALFBYTE_EIGHT(0)
#define HALFBYTE_SUMS_32 HALFBYTE_SIXTEEN(0)
#define HALFBYTE_SUMS_64 HALFBYTE_SUMS_32, HALFBYTE_SIXTEEN(16)
#define HALFBYTE_SUMS_128 HALFBYTE_SUMS_64, HALFBYTE_SIXTEEN(32), HALFBYTE_SIXTEEN(48)
#define HALFBYTE_SUMS_256 HALFBYTE_SUMS_128, HALFBYTE_SIXTEEN(64), HALFBYTE_SIXTEEN(80), \
    HALFBYTE_SIXTEEN(96), HALFBYTE_SIXTEEN(112)

/// Rows of 128 bytes in the swizzle of that size, in groups of eight that lie 1024 bytes apart.
/// After `count` of them come the same rows' next 128 bytes.
HALFBYTE_DEVICE std::uint64_t describe(const void* rows, int count, int part) {
    constexpr std::uint64_t kLayout = 1ULL << 62 | 1024ULL >> 4 << 32;
    const Word first = (shared_address(rows) & 0x3FFFF) >> 4;
    return kLayout | Word{first + part / 4 * 8 * count + part % 4 * 2};
}

#define HALFBYTE_WGMMA(N)                                                                       \
    HALFBYTE_DEVICE void multiply_async(Words a, const void* rows, int part,                    \
                                        std::array<float, N / 2>& sums, bool adds) {            \
        asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %[adds], 0;\n"                       \
                     "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.bf16.bf16 {"               \
                     HALFBYTE_NAMES_##N "}, {%[a0], %[a1], %[a2], %[a3]}, %[b], adds, 1, 1, 0; }" \
                     : HALFBYTE_SUMS_##N                                                        \
                     : [a0] "r"(a[0]), [a1] "r"(a[1]), [a2] "r"(a[2]), [a3] "r"(a[3]),          \
                       [b] "l"(describe(rows, N, part)), [adds] "r"(adds ? 1 : 0)               \
                     : "memory");                                                               \
    }                                                                                           \
    template <int kLeftInFlight = 0>                                                            \
    HALFBYTE_DEVICE void wait_for_products(std::array<float, N / 2>& sums) {                    \
        asm volatile("wgmma.wait_group.sync.aligned %[left];"                                   \
                     : HALFBYTE_SUMS_##N                                                        \
                     : [left] "n"(kLeftInFlight)                                                \
                     : "memory");                                                               \
    }

HALFBYTE_WGMMA(8)
HALFBYTE_WGMMA(16)
HALFBYTE_WGMMA(32)
HALFBYTE_WGMMA(64)
HALFBYTE_WGMMA(128)
HALFBYTE_WGMMA(256)

HALFBYTE_DEVICE void show_to_products() {
    asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
}

HALFBYTE_DEVICE void begin_products() {
    asm volatile("wgmma.fence.sync.aligned;" : : : "memory");
}

HALFBYTE_DEVICE void commit_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
}

#else

template <std::size_t kSums>
HALFBYTE_DEVICE void multiply_async(Words a, const void* rows, int part,
                                    std::array<float, kSums>& sums, bool adds) {
    multiply_by_mma(a, rows, part, sums, adds);
}

/// As with `wgmma`, one lane may then speak for all that its wave has read.
template <int kLeftInFlight = 0, std::size_t kSums>
HALFBYTE_DEVICE void wait_for_products(std::array<float, kSums>& /*sums*/) {
    sync_wave();
}

HALFBYTE_DEVICE void show_to_products() {}
HALFBYTE_DEVICE void begin_products() {}
HALFBYTE_DEVICE void commit_products() {}

#endif

// These keep the compiler from setting registers among the products. If it does, ptxas makes each
// product wait for the last.

template <std::size_t kSums>
HALFBYTE_DEVICE void settle(std::array<float, kSums>& sums) {
#pragma unroll
    for (float& sum : sums) {
        asm volatile("" : "+f"(sum));
    }
}

HALFBYTE_DEVICE void settle(Words& operand) {
    Word a = operand[0], b = operand[1], c = operand[2], d = operand[3];
    asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d));
    operand = Words{a, b, c, d};
}

}  // namespace halfbyte::gpu::isa
