#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "device/gpu/arguments/all.h"

namespace halfbyte::gpu {

#define HALFBYTE_KERNELS(X)    \
    HALFBYTE_COMMON_KERNELS(X) \
    HALFBYTE_AMD_KERNELS(X) HALFBYTE_FP4_KERNELS(X) HALFBYTE_NVIDIA_KERNELS(X)
#define HALFBYTE_ENUMERATOR(name, Arguments, function) name,
#define HALFBYTE_SIGNATURE(name, Arguments, function) \
    KernelSignature{#name, sizeof(Arguments), std::is_same_v<Arguments, Multiply>},

enum class Kernel { HALFBYTE_KERNELS(HALFBYTE_ENUMERATOR) };

struct KernelSignature {
    std::string_view name;
    std::size_t argument_bytes = 0;
    bool has_tilings = false;
};

inline constexpr std::array kKernels = {HALFBYTE_KERNELS(HALFBYTE_SIGNATURE)};

constexpr const KernelSignature& signature_of(Kernel kernel) {
    return kKernels[static_cast<std::size_t>(kernel)];
}

inline constexpr int kMostBlocksInYAndZ = 65'535;

struct Launch {
    Kernel kernel{};
    Grid grid;
    const void* arguments = nullptr;
};

enum class Chip { gfx950, gfx942, sm_90 };

inline constexpr std::array kChips = {Chip::gfx950, Chip::gfx942, Chip::sm_90};

constexpr std::string_view name_of(Chip chip) {
    return std::array{"gfx950", "gfx942", "sm_90"}[static_cast<std::size_t>(chip)];
}

constexpr int waves_in_block(Chip chip) {
    return kThreads / (chip == Chip::sm_90 ? 32 : 64);
}

constexpr bool has_fp4_instruction(Chip chip) {
    return chip == Chip::gfx950;
}

/// Each of the lists in `HALFBYTE_KERNELS` is known by its first kernel.
constexpr bool has_kernel(Chip chip, Kernel kernel) {
    if (kernel >= Kernel::attend_narrow_8) {
        return chip == Chip::sm_90;
    }
    if (kernel >= Kernel::split_mxfp4_by_fp8) {
        return has_fp4_instruction(chip);
    }
    return kernel < Kernel::attend || chip != Chip::sm_90;
}

}  // namespace halfbyte::gpu
