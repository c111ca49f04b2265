#include "device/emulation/kernels_under_test.h"

namespace halfbyte {

std::vector<const Kernels*> kernels_under_test() {
    return usable_kernels();
}

}  // namespace halfbyte
