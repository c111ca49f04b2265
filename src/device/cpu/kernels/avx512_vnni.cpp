#include "device/cpu/kernels/intrinsics.h"

#include "device/cpu/kernels/avx512.h"

namespace halfbyte {

extern const Kernels kAvx512VnniKernels = make_kernels<Avx512>(
    "avx512-vnni", "FP4 and integers by int8 activations, all else by float32");

}  // namespace halfbyte
