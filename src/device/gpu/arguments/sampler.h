#pragma once

// The kernel that draws tokens.

#include "device/gpu/arguments/common.h"

#define HALFBYTE_SAMPLER_KERNELS(ALL, AMD, GFX950, GFX942, NVIDIA) ALL(sample, SampleRows, sample)

namespace halfbyte::gpu {

struct SampleRows {
    op::Sample op;
    Floats changed;  // room for logits with their penalties
    Ints uses;       // and for a count of each token
};

}  // namespace halfbyte::gpu
