#pragma once

// A block of a kernel on the CPU, with a fiber for each lane. A lane runs until it needs others.
// A wave runs from barrier to barrier before the next one starts, so a missing barrier shows.

#include <cstddef>
#include <memory>
#include <span>

#include "device/gpu/emulator/in_flight.h"
#include "device/gpu/kernel.h"

namespace halfbyte::gpu::emulator {

struct KernelBody {
    void (*run)(const void* arguments, void* shared) = nullptr;
    std::size_t shared_bytes = 0;
};

/// The kernels' source, compiled for the CPU with a chip's layer, in the order of `Kernel`.
template <Chip kChip>
std::span<const KernelBody> bodies();

const KernelBody& body_of(Chip chip, Kernel kernel);

struct Place {
    int thread = 0;
    Grid block;
    Grid grid;
    bool counts_traffic = false;
};

/// Of the lane that is running.
extern constinit thread_local Place place;

/// Gets a pointer to the operands of each lane of a wave.
using WaveInstruction = void (*)(std::span<void* const> lanes);

/// Returns once the whole wave has come, and the instruction has run.
void join_wave(WaveInstruction instruction, void* operands);
void join_block();

LaneWork& in_flight();

/// Ends the launch with an Error.
void fault(const char* cause);

void count_access(const void* address, bool writes);

class Processor {
public:
    explicit Processor(int wave_lanes);

    /// With `counts_traffic`, returns the bytes of the distinct lines read, plus those written.
    std::size_t run(const KernelBody& body, const Launch& launch, bool counts_traffic);

private:
    int wave_lanes_;
    std::unique_ptr<std::byte[]> stacks_;
    bool backwards_ = false;
};

}  // namespace halfbyte::gpu::emulator
