#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "device/gpu/arguments/all.h"
#include "device/gpu/chip.h"

namespace halfbyte::gpu {

#define HALFBYTE_KERNELS(X) HALFBYTE_ALL_KERNELS(X, X, X, X, X)
#define HALFBYTE_ENUMERATOR(name, Arguments, function) name,
#define HALFBYTE_SIGNATURE(name, Arguments, function) KernelSignature{#name, sizeof(Arguments)},

enum class Kernel { HALFBYTE_KERNELS(HALFBYTE_ENUMERATOR) };

struct KernelSignature {
    std::string_view name;
    std::size_t argument_bytes = 0;
};

inline constexpr auto kKernels =
    std::to_array<KernelSignature>({HALFBYTE_KERNELS(HALFBYTE_SIGNATURE)});

constexpr const KernelSignature& signature_of(Kernel kernel) {
    return kKernels[static_cast<std::size_t>(kernel)];
}

/// One that the chip lacks has no threads.
const KernelTraits& traits_of(Chip chip, Kernel kernel);

inline bool has_kernel(Chip chip, Kernel kernel) {
    return traits_of(chip, kernel).threads > 0;
}

struct Launch {
    Kernel kernel{};
    Grid grid;
    int threads = kThreads;
    const void* arguments = nullptr;
};

}  // namespace halfbyte::gpu
