// The product of 64 x 16 values in the registers of four waves by 16 x N in shared memory. Only
// Hopper has the instruction, so for later chips it is spelled out with older ones.

namespace halfbyte::gpu::isa {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#define HALFBYTE_NAMES_16 \
    "%0, %1, %2, %3, %4, %5, %6, %7"
#define HALFBYTE_NAMES_32 HALFBYTE_NAMES_16 \
    ", %8, %9, %10, %11, %12, %13, %14, %15"
#define HALFBYTE_NAMES_64 HALFBYTE_NAMES_32 \
    ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define HALFBYTE_NAMES_128 HALFBYTE_NAMES_64 \
    ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
    ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define HALFBYTE_NAMES_192 HALFBYTE_NAMES_128 \
    ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
    ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"

#define HALFBYTE_FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define HALFBYTE_EIGHT(i) HALFBYTE_FOUR(i), HALFBYTE_FOUR(i + 4)
#define HALFBYTE_SIXTEEN(i) HALFBYTE_EIGHT(i), HALFBYTE_EIGHT(i + 8)
#define HALFBYTE_SUMS_16 HALFBYTE_EIGHT(0)
#define HALFBYTE_SUMS_32 HALFBYTE_SIXTEEN(0)
#define HALFBYTE_SUMS_64 HALFBYTE_SUMS_32, HALFBYTE_SIXTEEN(16)
#define HALFBYTE_SUMS_128 HALFBYTE_SUMS_64, HALFBYTE_SIXTEEN(32), HALFBYTE_SIXTEEN(48)
#define HALFBYTE_SUMS_192 HALFBYTE_SUMS_128, HALFBYTE_SIXTEEN(64), HALFBYTE_SIXTEEN(80)

/// Rows of 128 bytes in the swizzle of that size, in groups of eight that lie 1024 bytes apart.
HALFBYTE_DEVICE std::uint64_t describe(const void* rows, int part) {
    constexpr std::uint64_t kLayout = 1ULL << 62 | 1024ULL >> 4 << 32 | 1 << 16;
    return kLayout | (((shared_address(rows) & 0x3FFFF) >> 4) + 2 * part);
}

#define HALFBYTE_WGMMA(N)                                                                       \
    HALFBYTE_DEVICE void multiply_async(Words a, const void* rows, int part,                    \
                                        std::array<float, N / 2>& sums, bool adds) {            \
        asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %[adds], 0;\n"                       \
                     "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.bf16.bf16 {"               \
                     HALFBYTE_NAMES_##N "}, {%[a0], %[a1], %[a2], %[a3]}, %[b], adds, 1, 1, 0; }" \
                     : HALFBYTE_SUMS_##N                                                        \
                     : [a0] "r"(a[0]), [a1] "r"(a[1]), [a2] "r"(a[2]), [a3] "r"(a[3]),          \
                       [b] "l"(describe(rows, part)), [adds] "r"(adds ? 1 : 0)                  \
                     : "memory");                                                               \
    }                                                                                           \
    HALFBYTE_DEVICE void wait_for_products(std::array<float, N / 2>& sums) {                    \
        asm volatile("wgmma.wait_group.sync.aligned 0;" : HALFBYTE_SUMS_##N : : "memory");      \
    }

HALFBYTE_WGMMA(16)
HALFBYTE_WGMMA(32)
HALFBYTE_WGMMA(64)
HALFBYTE_WGMMA(128)
HALFBYTE_WGMMA(192)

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
    const int lane = thread() % 32;
    const Words* own = static_cast<const Words*>(rows) + 8 * (lane / 16 * 8 + lane % 8) +
                       ((2 * part + lane / 8 % 2) ^ lane % 8);
#pragma unroll
    for (int first = 0; first < kSums; first += 8) {
        const Words b = load_matrices<false>(own + 16 * first);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            float* some = &sums[first + 4 * half];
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

template <std::size_t kSums>
HALFBYTE_DEVICE void wait_for_products(std::array<float, kSums>& /*sums*/) {}

HALFBYTE_DEVICE void show_to_products() {}
HALFBYTE_DEVICE void begin_products() {}
HALFBYTE_DEVICE void commit_products() {}

#endif

}  // namespace halfbyte::gpu::isa
