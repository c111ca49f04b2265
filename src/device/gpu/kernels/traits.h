#pragma once

// A kernel declares what it needs as constants of the type of its shared memory.

#include "device/gpu/chip.h"

// What a chip makes of the kernels that it lacks.
#define HALFBYTE_LEFT_OUT(name, Arguments, function)

namespace halfbyte::gpu::HALFBYTE_CHIP {

template <class Kernel>
struct SecondParameter;

template <class Arguments, class Shared>
struct SecondParameter<void (*)(const Arguments&, Shared&)> {
    using Type = Shared;
};

template <class Kernel>
using SharedOf = typename SecondParameter<Kernel>::Type;

/// The most, if its launches choose.
template <class Shared>
constexpr int threads_of() {
    if constexpr (requires { Shared::kBlockThreads; }) {
        return Shared::kBlockThreads;
    }
    return kThreads;
}

/// The blocks that must fit on a compute unit, which limits a lane's registers.
template <class Shared>
constexpr int resident_blocks() {
    if constexpr (requires { Shared::kResidentBlocks; }) {
        return Shared::kResidentBlocks;
    }
    return 1;
}

template <class Shared>
constexpr Tile tile_of() {
    if constexpr (requires { Shared::kBlockTile; }) {
        return Shared::kBlockTile;
    }
    return {};
}

/// On NVIDIA's chips a kernel starts while earlier ones still run. Most wait for those at once. One
/// that says so fetches weights first, and then calls `isa::wait_for_earlier_kernels` itself.
template <class Shared>
constexpr bool starts_early() {
    if constexpr (requires { Shared::kStartsEarly; }) {
        return Shared::kStartsEarly;
    }
    return false;
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
