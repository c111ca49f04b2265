// For any 64-bit Arm CPU. It takes four instructions for what `sdot` does in one.

#include "device/cpu/kernels/neon_product.h"

namespace halfbyte {

extern const Kernels kNeonKernels = make_kernels<Neon>(
    "neon", "slow, for CPUs without dot products; FP4 and integers by int8 activations");

}  // namespace halfbyte
