// Clang's wrappers of the standard headers expect these from a vendor's toolkit.
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#include <cstdlib>

#include "device/gpu/arguments/common.h"

#define HALFBYTE_DEVICE __attribute__((device, always_inline)) inline
