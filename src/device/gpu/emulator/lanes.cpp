#include "device/gpu/emulator/lanes.h"

#include <boost/context/fiber.hpp>
#include <cstring>
#include <unordered_set>
#include <vector>

namespace halfbyte::gpu::emulator {

constinit thread_local Place place;

namespace {

using boost::context::fiber;

// Not a power of two, so that the stacks' tops do not compete for one set of the CPU's cache.
constexpr std::size_t kStackBytes = (128 << 10) + 17 * 64;

constexpr std::align_val_t kSharedAlignment{1024};
constexpr std::size_t kLineBytes = 64;

/// The cache lines that the running launch has read, and those that it has written.
thread_local std::array<std::unordered_set<std::uintptr_t>, 2> lines;

enum class Stop { instruction, barrier, end, fault };

struct Lane {
    fiber rest;
    fiber scheduler;
    Stop stop = Stop::end;
    WaveInstruction instruction = nullptr;
    void* operands = nullptr;
    const char* cause = nullptr;
};

constinit thread_local Lane* running = nullptr;

void stop_lane(Stop stop) {
    Lane& lane = *running;
    lane.stop = stop;
    lane.scheduler = std::move(lane.scheduler).resume();
}

/// A stack that is there already, and stays.
struct LentStack {
    boost::context::stack_context allocate() const {
        boost::context::stack_context stack;
        stack.size = kStackBytes;
        stack.sp = bottom + kStackBytes;
        return stack;
    }
    void deallocate(boost::context::stack_context& /*stack*/) const {}

    std::byte* bottom;
};

/// Runs a wave to a barrier or to its end.
Stop run_wave(std::span<Lane> lanes, int first_thread) {
    std::array<void*, 64> operands = {};
    while (true) {
        for (std::size_t i = 0; i < lanes.size(); ++i) {
            Lane& lane = lanes[i];
            running = &lane;
            place.thread = first_thread + static_cast<int>(i);
            lane.instruction = nullptr;
            lane.rest = std::move(lane.rest).resume();
            if (lane.stop == Stop::fault) {
                fail("{}", lane.cause);
            }
            if (lane.stop != lanes[0].stop || lane.instruction != lanes[0].instruction) {
                fail("only a part of a wave reached a barrier or an instruction that needs it all");
            }
            operands[i] = lane.operands;
        }
        if (lanes[0].stop != Stop::instruction) {
            return lanes[0].stop;
        }
        lanes[0].instruction(std::span(operands).first(lanes.size()));
    }
}

void run_block(std::span<Lane> lanes, int wave_lanes, bool backwards) {
    const int waves = kThreads / wave_lanes;
    for (int ended = 0; ended < waves;) {
        for (int turn = 0; turn < waves; ++turn) {
            const int first = (backwards ? waves - 1 - turn : turn) * wave_lanes;
            ended += run_wave(lanes.subspan(first, wave_lanes), first) == Stop::end ? 1 : 0;
        }
        if (ended > 0 && ended < waves) {
            fail("only a part of a block reached a barrier");
        }
    }
}

}  // namespace

const KernelBody& body_of(Chip chip, Kernel kernel) {
    const std::array all = {bodies<Chip::gfx950>(), bodies<Chip::gfx942>(), bodies<Chip::sm_90>()};
    return all[static_cast<std::size_t>(chip)][static_cast<std::size_t>(kernel)];
}

void join_wave(WaveInstruction instruction, void* operands) {
    running->instruction = instruction;
    running->operands = operands;
    stop_lane(Stop::instruction);
}

void join_block() {
    stop_lane(Stop::barrier);
}

LaneWork& in_flight() {
    thread_local std::array<LaneWork, kThreads> work;
    return work[place.thread];
}

void fault(const char* cause) {
    running->cause = cause;
    stop_lane(Stop::fault);
}

void count_access(const void* address, bool writes) {
    lines[writes ? 1 : 0].insert(reinterpret_cast<std::uintptr_t>(address) / kLineBytes);
}

Processor::Processor(int wave_lanes)
    : wave_lanes_(wave_lanes),
      stacks_(std::make_unique_for_overwrite<std::byte[]>(kThreads * kStackBytes)) {}

std::size_t Processor::run(const KernelBody& body, const Launch& launch, bool counts_traffic) {
    const Grid grid = launch.grid;
    if (grid.y > kMostBlocksInYAndZ || grid.z > kMostBlocksInYAndZ) {
        fail("a grid of {} x {} x {} blocks is too large", grid.x, grid.y, grid.z);
    }

    lines = {};
    const auto release = [](std::byte* memory) { operator delete(memory, kSharedAlignment); };
    const std::unique_ptr<std::byte, decltype(release)> shared(
        static_cast<std::byte*>(operator new(body.shared_bytes, kSharedAlignment)));
    bool finished = false;
    std::vector<Lane> lanes(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) {
        const auto run_blocks = [&, &lane = lanes[thread]](fiber&& scheduler) {
            lane.scheduler = std::move(scheduler);
            while (!finished) {
                in_flight().copies.forget();
                in_flight().products.forget();
                body.run(launch.arguments, shared.get());
                stop_lane(Stop::end);
            }
            return std::move(lane.scheduler);
        };
        lanes[thread].rest =
            fiber(std::allocator_arg, LentStack{&stacks_[thread * kStackBytes]}, run_blocks);
    }

    // Neither waves nor blocks keep to one order, as nothing promises that on a chip.
    const bool reversed = backwards_ = !backwards_;
    const int blocks = grid.x * grid.y * grid.z;
    for (int turn = 0; turn < blocks; ++turn) {
        const int index = reversed ? blocks - 1 - turn : turn;
        place = {.block = {index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y},
                 .grid = grid,
                 .counts_traffic = counts_traffic};
        std::memset(shared.get(), 0xFF, body.shared_bytes);  // NaN, in every format
        run_block(lanes, wave_lanes_, reversed != (turn % 2 == 1));
    }

    finished = true;
    for (Lane& lane : lanes) {
        lane.rest = std::move(lane.rest).resume();
    }
    return (lines[0].size() + lines[1].size()) * kLineBytes;
}

}  // namespace halfbyte::gpu::emulator
