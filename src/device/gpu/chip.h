#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "device/gpu/arguments/common.h"

namespace halfbyte::gpu {

enum class Chip { gfx950, gfx942, sm_90 };

inline constexpr std::array kChips = {Chip::gfx950, Chip::gfx942, Chip::sm_90};

inline constexpr int kMostBlocksInYAndZ = 65'535;

constexpr std::string_view name_of(Chip chip) {
    return std::array{"gfx950", "gfx942", "sm_90"}[static_cast<std::size_t>(chip)];
}

constexpr int lanes_of(Chip chip) {
    return chip == Chip::sm_90 ? 32 : 64;
}

constexpr bool has_fp4_instruction(Chip chip) {
    return chip == Chip::gfx950;
}

/// What a kernel's source says of it, through the type of its shared memory.
struct KernelTraits {
    int threads = 0;
    int shared_bytes = 0;
    Tile tile;
};

}  // namespace halfbyte::gpu
