#pragma once

// The kernels that draw tokens.

#include "device/gpu/arguments/common.h"

#define HALFBYTE_SAMPLER_KERNELS(X) X(sample, SampleRows, sample)

namespace halfbyte::gpu {

struct SampleRows {
    op::Sample op;
    Floats changed;  // room for logits with their penalties
    Ints uses;       // and for a count of each token
};

}  // namespace halfbyte::gpu
