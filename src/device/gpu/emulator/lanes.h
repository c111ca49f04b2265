#pragma once

// A kernel on the CPU, with a fiber for each lane. A lane runs until it needs others. A wave runs
// from barrier to barrier before the next one starts, so a missing barrier shows. A block runs
// until it ends or has to wait for another, of which only so many run at once. Lanes, waves and
// blocks each take their turns in both directions, as nothing promises an order on a chip.

#include <cstddef>
#include <memory>
#include <source_location>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "device/gpu/chip.h"
#include "device/gpu/emulator/in_flight.h"

namespace halfbyte::gpu::emulator {

/// So few that tests meet both few and many rows.
inline constexpr int kUnits = 8;

struct KernelBody {
    std::string_view name;
    void (*run)(const void* arguments, void* shared) = nullptr;
    KernelTraits traits;
};

enum class Family { light, products, attention, indexer, recurrence, pooling, streams, sampler };

/// The kernels' source, compiled for the CPU with a chip's layer.
template <Chip kChip, Family kFamily>
std::span<const KernelBody> bodies();

struct Place {
    int thread = 0;
    int threads = 0;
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

/// Lets other lanes run meanwhile. If none can, the launch fails, unless one waits for a `peer`.
void wait_until(FunctionRef<bool()> condition, bool peer = false);

/// May stall this lane's whole block for as long as others can run or start. They then miss
/// whatever it has announced but not yet written.
void give_way();

LaneWork& in_flight();

/// Ends the launch with an Error.
void fault(const char* cause);

void count_access(const void* address, bool writes);

/// Where a kernel calls a barrier or a wait.
using Site = std::source_location;

/// For tests, which leave one of those out to see that it is missed.
using SiteFilter = bool (*)(const Site& site);
extern constinit thread_local SiteFilter leaves_out;

inline bool is_kept(const Site& site) {
    return leaves_out == nullptr || !leaves_out(site);
}

class Unit;

class Processor {
public:
    explicit Processor(int wave_lanes);
    ~Processor();

    /// With `counts_traffic`, returns the bytes of the distinct lines read, plus those written.
    std::size_t run(const KernelBody& body, Grid grid, int threads, const void* arguments,
                    bool counts_traffic);

private:
    /// Each of the first `busy` units, as far as it can go. Those whose blocks end are put last.
    bool advance_units(std::size_t& busy);

    int wave_lanes_;
    std::vector<std::unique_ptr<Unit>> units_;
    bool backwards_ = false;
};

}  // namespace halfbyte::gpu::emulator
