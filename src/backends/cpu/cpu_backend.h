#pragma once

#include <memory>

#include "backends/cpu/kernels.h"
#include "ops/backend.h"

namespace halfbyte {

/// Vectorised kernels on a pool of threads. The number of threads changes no result.
std::unique_ptr<Backend> make_cpu_backend(const Kernels& kernels, int threads);

}  // namespace halfbyte
