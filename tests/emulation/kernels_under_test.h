#pragma once

#include <vector>

#include "backends/cpu/kernels.h"

namespace halfbyte {

/// Every set of kernels: natively where this CPU can run it, and AVX-512 in emulation otherwise.
std::vector<const Kernels*> kernels_under_test();

}  // namespace halfbyte
