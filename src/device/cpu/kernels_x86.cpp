#include "device/cpu/kernels.h"

namespace halfbyte {

extern const Kernels kSse2Kernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512VnniKernels;
extern const Kernels kAvx512Bf16Kernels;

std::vector<const Kernels*> usable_kernels() {
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                      __builtin_cpu_supports("f16c");
    const bool vnni = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");

    std::vector<const Kernels*> usable;
    if (vnni && __builtin_cpu_supports("avx512bf16")) {
        usable.push_back(&kAvx512Bf16Kernels);
    }
    if (vnni) {
        usable.push_back(&kAvx512VnniKernels);
    }
    if (avx2) {
        usable.push_back(&kAvx2Kernels);
    }
    usable.push_back(&kSse2Kernels);
    return usable;
}

}  // namespace halfbyte
