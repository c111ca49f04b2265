#include "device/gpu/emulator/lanes.h"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <chrono>
#include <cstring>
#include <random>
#include <thread>
#include <unordered_set>

namespace halfbyte::gpu::emulator {

constinit thread_local Place place;
constinit thread_local SiteFilter leaves_out = nullptr;

namespace {

using boost::context::fiber;

// Not a power of two, so that the stacks' tops do not compete for one set of the CPU's cache.
constexpr std::size_t kStackBytes = (128 << 10) + 17 * 64;

constexpr std::size_t kLineBytes = 64;

/// The cache lines that the running launch has read, and those that it has written.
thread_local std::array<std::unordered_set<std::uintptr_t>, 2> lines;

enum class Stop { none, instruction, barrier, condition, end, fault };

struct Lane {
    fiber rest;
    fiber scheduler;
    Stop stop = Stop::none;
    WaveInstruction instruction = nullptr;
    void* operands = nullptr;
    const FunctionRef<bool()>* condition = nullptr;
    bool waits_for_peer = false;
    const char* cause = nullptr;
    LaneWork* work = nullptr;
};

constinit thread_local Lane* running = nullptr;
constinit thread_local const Unit* running_unit = nullptr;

/// The one that has given way.
constinit thread_local const Unit* stalled_unit = nullptr;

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

struct FreeShared {
    static constexpr std::align_val_t kAlignment{1024};

    void operator()(std::byte* memory) const { operator delete(memory, kAlignment); }
};

}  // namespace

/// Runs the blocks of a launch, one at a time.
class Unit {
public:
    explicit Unit(int wave_lanes) : wave_lanes_(wave_lanes) {}

    void open(const KernelBody& body, int threads, const void* arguments) {
        lanes_.clear();  // those that a fault has left
        if (std::ssize(work_) < threads) {
            work_.resize(threads);
            stacks_ = std::make_unique_for_overwrite<std::byte[]>(threads * kStackBytes);
        }
        shared_bytes_ = body.traits.shared_bytes;
        shared_.reset(static_cast<std::byte*>(operator new(shared_bytes_, FreeShared::kAlignment)));
        is_closed_ = false;

        lanes_.resize(threads);
        for (int thread = 0; thread < threads; ++thread) {
            const auto run_blocks = [this, &body, arguments,
                                     &lane = lanes_[thread]](fiber&& scheduler) {
                lane.scheduler = std::move(scheduler);
                while (!is_closed_) {
                    lane.work->copies.forget();
                    lane.work->products.forget();
                    body.run(arguments, shared_.get());
                    stop_lane(Stop::end);
                }
                return std::move(lane.scheduler);
            };
            lanes_[thread].work = &work_[thread];
            lanes_[thread].rest =
                fiber(std::allocator_arg, LentStack{&stacks_[thread * kStackBytes]}, run_blocks);
        }
    }

    void close() {
        is_closed_ = true;
        for (Lane& lane : lanes_) {
            lane.rest = std::move(lane.rest).resume();
        }
        lanes_.clear();
    }

    void start(Grid block, bool backwards) {
        block_ = block;
        backwards_ = backwards;
        std::memset(shared_.get(), 0xFF, shared_bytes_);  // NaN, in every format
        release(lanes_);
    }

    bool has_ended() const { return all_are_at(Stop::end); }

    bool runs_backwards() const { return backwards_; }

    bool waits_for_peer() const {
        return std::ranges::any_of(lanes_, [](const Lane& lane) {
            return lane.stop == Stop::condition && lane.waits_for_peer;
        });
    }

    /// As far as the block can go. False if that is nowhere.
    bool advance() {
        place.block = block_;
        running_unit = this;
        const int waves = static_cast<int>(lanes_.size()) / wave_lanes_;
        for (bool has_moved = false;; has_moved = true) {
            bool moves = false;
            for (int turn = 0; turn < waves; ++turn) {
                moves |= advance_wave((backwards_ ? waves - 1 - turn : turn) * wave_lanes_);
                if (stalled_unit == this) {
                    return true;
                }
            }
            if (all_are_at(Stop::barrier)) {
                release(lanes_);
                backwards_ ^= dice_() % 2 == 0;  // turning at each would keep step with a loop
            } else if (std::ranges::count(lanes_, Stop::condition, &Lane::stop) == 0) {
                if (!has_ended()) {
                    fail("only a part of a block reached a barrier");
                }
                return true;
            } else if (!moves) {
                return has_moved;
            }
        }
    }

private:
    static void release(std::span<Lane> lanes) {
        for (Lane& lane : lanes) {
            lane.stop = Stop::none;
        }
    }

    bool all_are_at(Stop stop) const {
        return std::ranges::all_of(lanes_, [&](const Lane& lane) { return lane.stop == stop; });
    }

    static bool advance_lane(Lane& lane, int thread) {
        if (lane.stop != Stop::none && (lane.stop != Stop::condition || !(*lane.condition)())) {
            return false;
        }
        running = &lane;
        place.thread = thread;
        lane.instruction = nullptr;
        lane.rest = std::move(lane.rest).resume();
        if (lane.stop == Stop::fault) {
            fail("{}", lane.cause);
        }
        return true;
    }

    /// To a barrier, a wait or its end.
    bool advance_wave(int first_thread) {
        const std::span lanes = std::span(lanes_).subspan(first_thread, wave_lanes_);
        std::array<void*, 64> operands = {};
        for (bool has_moved = false;; release(lanes)) {
            bool waits = false;
            bool is_split = false;
            const Lane& first = backwards_ ? lanes.back() : lanes.front();
            for (int turn = 0; turn < wave_lanes_; ++turn) {
                const int i = backwards_ ? wave_lanes_ - 1 - turn : turn;
                Lane& lane = lanes[i];
                has_moved |= advance_lane(lane, first_thread + i);
                waits |= lane.stop == Stop::condition;
                is_split |= lane.stop != first.stop || lane.instruction != first.instruction;
                operands[i] = lane.operands;
            }
            if (is_split && !waits) {
                fail("only a part of a wave reached a barrier or an instruction that needs it all");
            }
            if (waits || lanes[0].stop != Stop::instruction) {
                return has_moved;
            }
            lanes[0].instruction(std::span(operands).first(wave_lanes_));
        }
    }

    int wave_lanes_;
    std::unique_ptr<std::byte[]> stacks_;
    std::vector<LaneWork> work_;
    std::unique_ptr<std::byte, FreeShared> shared_;
    std::size_t shared_bytes_ = 0;
    std::vector<Lane> lanes_;
    bool is_closed_ = false;
    Grid block_;
    bool backwards_ = false;
    std::minstd_rand dice_;
};

void join_wave(WaveInstruction instruction, void* operands) {
    running->instruction = instruction;
    running->operands = operands;
    stop_lane(Stop::instruction);
}

void join_block() {
    stop_lane(Stop::barrier);
}

void wait_until(FunctionRef<bool()> condition, bool peer) {
    if (!condition()) {
        running->condition = &condition;
        running->waits_for_peer = peer;
        stop_lane(Stop::condition);
    }
}

void give_way() {
    // It is the first lane that announces, and going backwards all the others are past it by then.
    if (stalled_unit == nullptr && !running_unit->runs_backwards()) {
        const Unit* own = stalled_unit = running_unit;
        wait_until([own] { return stalled_unit != own; });
    }
}

LaneWork& in_flight() {
    return *running->work;
}

void fault(const char* cause) {
    running->cause = cause;
    stop_lane(Stop::fault);
}

void count_access(const void* address, bool writes) {
    lines[writes ? 1 : 0].insert(reinterpret_cast<std::uintptr_t>(address) / kLineBytes);
}

Processor::Processor(int wave_lanes) : wave_lanes_(wave_lanes) {}

Processor::~Processor() = default;

bool Processor::advance_units(std::size_t& busy) {
    bool moves = false;
    for (std::size_t i = busy; i-- > 0;) {
        moves |= units_[i].get() != stalled_unit && units_[i]->advance();
        if (units_[i]->has_ended()) {
            std::swap(units_[i], units_[--busy]);
        }
    }
    return moves;
}

std::size_t Processor::run(const KernelBody& body, Grid grid, int threads, const void* arguments,
                           bool counts_traffic) {
    if (grid.y > kMostBlocksInYAndZ || grid.z > kMostBlocksInYAndZ) {
        fail("a grid of {} x {} x {} blocks is too large", grid.x, grid.y, grid.z);
    }
    if (threads > body.traits.threads || threads % wave_lanes_ != 0) {
        fail("its blocks cannot have {} threads", threads);
    }
    lines = {};
    stalled_unit = nullptr;
    place = {.threads = threads, .grid = grid, .counts_traffic = counts_traffic};

    const bool reversed = backwards_ = !backwards_;
    const int blocks = grid.x * grid.y * grid.z;
    int started = 0;
    std::size_t opened = 0;
    std::size_t busy = 0;  // the first so many
    while (started < blocks || busy > 0) {
        if (advance_units(busy)) {
            continue;
        }

        if (started < blocks && busy < kUnits) {
            if (busy == units_.size()) {
                units_.push_back(std::make_unique<Unit>(wave_lanes_));
            }
            if (busy == opened) {
                units_[opened++]->open(body, threads, arguments);
            }
            const int index = reversed ? blocks - 1 - started : started;
            units_[busy++]->start(
                {index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y},
                reversed != (started++ % 2 == 1));
        } else if (stalled_unit != nullptr) {
            stalled_unit = nullptr;
        } else if (std::ranges::any_of(std::span(units_).first(busy), &Unit::waits_for_peer)) {
            std::this_thread::sleep_for(std::chrono::microseconds(20));  // it may need this core
        } else {
            fail("every lane waits for another");
        }
    }

    for (const auto& unit : std::span(units_).first(opened)) {
        unit->close();
    }
    return (lines[0].size() + lines[1].size()) * kLineBytes;
}

}  // namespace halfbyte::gpu::emulator
