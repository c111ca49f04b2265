#pragma once

// Include a set of instructions (`isa`) and a chip's header first. A kernel is a function of its
// arguments and of its block's shared memory.

#ifdef HALFBYTE_CHIP_IS_NVIDIA
#include "device/gpu/kernels/nvidia/attention.h"
#include "device/gpu/kernels/nvidia/products.h"
#include "device/gpu/kernels/nvidia/scores.h"
#else
#include "device/gpu/kernels/amd/attention.h"
#include "device/gpu/kernels/amd/products.h"
#include "device/gpu/kernels/amd/scores.h"
#endif

#include "device/gpu/kernels/cache_store.h"
#include "device/gpu/kernels/embed.h"
#include "device/gpu/kernels/experts.h"
#include "device/gpu/kernels/indexer.h"
#include "device/gpu/kernels/norm.h"
#include "device/gpu/kernels/rope.h"
#include "device/gpu/kernels/rows.h"
#include "device/gpu/kernels/sampler.h"
#include "device/gpu/kernels/sync.h"
#include "device/gpu/kernels/tokens.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

template <class Kernel>
struct SecondParameter;

template <class Arguments, class Shared>
struct SecondParameter<void (*)(const Arguments&, Shared&)> {
    using Type = Shared;
};

template <class Kernel>
using SharedOf = typename SecondParameter<Kernel>::Type;

/// The blocks that must fit on one of NVIDIA's compute units, which limits a lane's registers.
template <class Shared>
constexpr int resident_blocks() {
    if constexpr (requires { Shared::kResidentBlocks; }) {
        return Shared::kResidentBlocks;
    }
    return 1;
}

/// On NVIDIA's chips a kernel starts while earlier ones still run. Most wait for those at once. One
/// that says so fetches weights first, and then calls `isa::wait_for_earlier_kernels` itself.
template <class Shared>
inline constexpr bool kStartsEarly = requires { Shared::kStartsEarly; };

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
