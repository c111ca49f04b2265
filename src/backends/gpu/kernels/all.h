#pragma once

// Include a set of instructions (`isa`) and a chip's header first. A kernel is a function of its
// arguments and of its block's shared memory.

#include "backends/gpu/kernels/attention.h"
#include "backends/gpu/kernels/experts.h"
#include "backends/gpu/kernels/indexer.h"
#include "backends/gpu/kernels/list.h"
#include "backends/gpu/kernels/products.h"
#include "backends/gpu/kernels/rows.h"
#include "backends/gpu/kernels/sampler.h"
#include "backends/gpu/kernels/tokens.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

template <class Kernel>
struct SecondParameter;

template <class Arguments, class Shared>
struct SecondParameter<void (*)(const Arguments&, Shared&)> {
    using Type = Shared;
};

template <class Kernel>
using SharedOf = typename SecondParameter<Kernel>::Type;

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
