#include <sys/auxv.h>

#include "device/cpu/kernels.h"

namespace halfbyte {

extern const Kernels kNeonKernels;
extern const Kernels kNeonDotprodKernels;
extern const Kernels kNeonI8mmKernels;

std::vector<const Kernels*> usable_kernels() {
    const bool dotprod = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
    const unsigned long later = getauxval(AT_HWCAP2);

    std::vector<const Kernels*> usable;
    if (dotprod && (later & HWCAP2_I8MM) && (later & HWCAP2_BF16)) {
        usable.push_back(&kNeonI8mmKernels);
    }
    if (dotprod) {
        usable.push_back(&kNeonDotprodKernels);
    }
    usable.push_back(&kNeonKernels);
    return usable;
}

}  // namespace halfbyte
