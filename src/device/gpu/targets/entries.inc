// The entry point hb_NAME of each of the chip's kernels. A kernel is a function of its arguments and of
// its block's shared memory. Include a set of instructions (`isa`) and a chip's header first.

#include "device/gpu/arguments/all.h"
#include "device/gpu/kernels/attention.h"
#include "device/gpu/kernels/indexer.h"
#include "device/gpu/kernels/light.h"
#include "device/gpu/kernels/pooling.h"
#include "device/gpu/kernels/products.h"
#include "device/gpu/kernels/recurrence.h"
#include "device/gpu/kernels/sampler.h"
#include "device/gpu/kernels/streams.h"

// Or else arguments with an array in them may be copied to each lane's stack.
#ifdef __NVPTX__
#define HALFBYTE_IN_PLACE __attribute__((grid_constant))
#else
#define HALFBYTE_IN_PLACE
#endif

namespace halfbyte::gpu::HALFBYTE_CHIP {

#define HALFBYTE_DEFINE_ENTRY(name, Arguments, function)                          \
    using Shared_##name = SharedOf<decltype(&function)>;                          \
    extern "C" HALFBYTE_ENTRY(Shared_##name) void hb_##name(HALFBYTE_IN_PLACE const Arguments arguments) { \
        HALFBYTE_ENTER(Shared_##name, memory);                                    \
        function(arguments, memory);                                              \
    }

// To look at a few kernels quickly, define this as a list of those.
#ifndef HALFBYTE_COMPILED_KERNELS
#define HALFBYTE_COMPILED_KERNELS HALFBYTE_ALL_KERNELS
#endif

HALFBYTE_ON_CHIP(HALFBYTE_COMPILED_KERNELS, HALFBYTE_DEFINE_ENTRY)

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
