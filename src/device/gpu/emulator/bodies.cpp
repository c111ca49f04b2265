// Compiled once for each chip and each family of kernels, which the build names.

#include "device/gpu/emulator/instructions.h"

#include HALFBYTE_CHIP_HEADER

#include HALFBYTE_FAMILY_HEADER

namespace halfbyte::gpu::HALFBYTE_CHIP {
namespace {

template <class Arguments, auto kFunction>
constexpr emulator::KernelBody body_of(std::string_view name) {
    using Shared = SharedOf<decltype(kFunction)>;
    return {name,
            [](const void* arguments, void* shared) {
                kFunction(*static_cast<const Arguments*>(arguments), *static_cast<Shared*>(shared));
            },
            {threads_of<Shared>(), sizeof(Shared), tile_of<Shared>()}};
}

#define HALFBYTE_BODY(name, Arguments, function) body_of<Arguments, function>(#name),

constexpr auto kBodies =
    std::to_array<emulator::KernelBody>({HALFBYTE_ON_CHIP(HALFBYTE_FAMILY_KERNELS, HALFBYTE_BODY)});

static_assert(kLanes == lanes_of(Chip::HALFBYTE_CHIP));

}  // namespace
}  // namespace halfbyte::gpu::HALFBYTE_CHIP

namespace halfbyte::gpu::emulator {

template <>
std::span<const KernelBody> bodies<Chip::HALFBYTE_CHIP, Family::HALFBYTE_FAMILY>() {
    return HALFBYTE_CHIP::kBodies;
}

}  // namespace halfbyte::gpu::emulator
