// Compiled once for each chip, whose header the build names.

#include "device/gpu/emulator/instructions.h"

#include HALFBYTE_CHIP_HEADER

#include "device/gpu/kernels/all.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {
namespace {

template <class Arguments, auto kFunction>
constexpr emulator::KernelBody body_of() {
    using Shared = SharedOf<decltype(kFunction)>;
    return {[](const void* arguments, void* shared) {
                kFunction(*static_cast<const Arguments*>(arguments), *static_cast<Shared*>(shared));
            },
            sizeof(Shared)};
}

#define HALFBYTE_BODY(name, Arguments, function) \
    bodies[static_cast<std::size_t>(Kernel::name)] = body_of<Arguments, function>();

constexpr auto kBodies = [] {
    std::array<emulator::KernelBody, kKernels.size()> bodies = {};
    HALFBYTE_CHIP_KERNELS(HALFBYTE_BODY)
    return bodies;
}();

static_assert(kWaves == waves_in_block(Chip::HALFBYTE_CHIP));

}  // namespace
}  // namespace halfbyte::gpu::HALFBYTE_CHIP

namespace halfbyte::gpu::emulator {

template <>
std::span<const KernelBody> bodies<Chip::HALFBYTE_CHIP>() {
    return HALFBYTE_CHIP::kBodies;
}

}  // namespace halfbyte::gpu::emulator
