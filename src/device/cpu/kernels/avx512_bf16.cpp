#include "device/cpu/kernels/intrinsics.h"

#include "device/cpu/kernels/avx512_bf16.h"

namespace halfbyte {

extern const Kernels kAvx512Bf16Kernels = make_kernels<Avx512Bf16>(
    "avx512-bf16",
    "FP4 and integers by int8 activations, BF16 and FP8 by BF16, all else by float32");

}  // namespace halfbyte
