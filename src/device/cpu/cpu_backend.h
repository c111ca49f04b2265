#pragma once

#include <memory>

#include "device/backend.h"
#include "device/cpu/kernels.h"

namespace halfbyte {

/// Vectorised kernels on a pool of threads. The number of threads changes no result.
std::unique_ptr<Backend> make_cpu_backend(const Kernels& kernels, int threads);

}  // namespace halfbyte
