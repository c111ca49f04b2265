#pragma once

#include <vector>

#include "device/cpu/kernels.h"

namespace halfbyte {

/// The kernels that this CPU can run, and on x86 the AVX-512 ones in emulation if it cannot.
std::vector<const Kernels*> kernels_under_test();

}  // namespace halfbyte
