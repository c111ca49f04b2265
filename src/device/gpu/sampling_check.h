#pragma once

#include "device/gpu/gpu_backend.h"

namespace halfbyte {

/// Fails unless direct ranks, each with a slice of the vocabulary, pick what the reference does.
/// All call it together, before `reserve`.
void check_sliced_sampling(GpuBackend& backend, int rank, int ranks);

}  // namespace halfbyte
