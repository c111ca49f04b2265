#include "device/cpu/kernels/neon_dotprod.h"

namespace halfbyte {

extern const Kernels kNeonDotprodKernels = make_kernels<NeonDotprod>(
    "neon-dotprod", "FP4 and integers by int8 activations, all else by float32");

}  // namespace halfbyte
