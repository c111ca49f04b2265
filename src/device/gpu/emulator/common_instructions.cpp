#include <atomic>
#include <chrono>

#include "device/gpu/emulator/wave_models.h"

namespace halfbyte::gpu::isa {
namespace {

struct SwapOperands {
    Word value;
    int distance;
    Word result;
};

void run_swap(Lanes lanes) {
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        auto& own = of<SwapOperands>(lanes, lane);
        own.result = of<SwapOperands>(lanes, lane ^ own.distance).value;
    }
}

void run_ballot(Lanes lanes) {
    std::uint64_t votes = 0;
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        votes |= of<std::uint64_t>(lanes, lane) << lane;
    }
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        of<std::uint64_t>(lanes, lane) = votes;
    }
}

void run_largest(Lanes lanes) {
    Word largest = 0;
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        largest = std::max(largest, of<Word>(lanes, lane));
    }
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        of<Word>(lanes, lane) = largest;
    }
}

}  // namespace

void sync_wave(const Site& site) {
    if (emulator::is_kept(site)) {
        emulator::join_wave([](Lanes /*lanes*/) {}, nullptr);
    }
}

Word swap_lanes(Word value, int distance) {
    return execute(run_swap, SwapOperands{value, distance}).result;
}

std::uint64_t ballot(bool vote) {
    return execute<std::uint64_t>(run_ballot, vote ? 1 : 0);
}

void send_signal(Word* to, Word value) {
    std::atomic_ref(*to).store(value, std::memory_order_release);
}

void wait_for_signal(Word* from, Word value, double deadline_seconds) {
    const auto has_come = [&] {
        return static_cast<int>(std::atomic_ref(*from).load(std::memory_order_acquire) - value) >=
               0;
    };
    const double deadline = seconds() + deadline_seconds;
    emulator::wait_until([&] { return has_come() || seconds() > deadline; }, true);
    if (!has_come()) {
        emulator::fault("the kernel gave up waiting");
    }
}

Word largest_in_wave(Word value) {
    return execute(run_largest, value);
}

double seconds() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

Float4 widen_e4m3(Word codes) {
    return widen(codes, kE4m3Values);
}

}  // namespace halfbyte::gpu::isa
