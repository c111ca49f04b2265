// The emulator's barriers in shared memory, bulk copies and `wgmma`.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "device/gpu/emulator/instructions.h"
#include "device/gpu/kernels/nvidia/plain_wgmma.h"
#include "support/errors.h"

namespace halfbyte::gpu {
namespace {

constexpr int kWaveLanes = 32;

/// On one wave, with `Memory` as its shared memory.
template <class Memory, void (*kBody)(Memory& global, Memory& shared)>
void run_wave(Memory& global) {
    const auto body = [](const void* memory, void* shared) {
        kBody(**static_cast<Memory* const*>(memory), *static_cast<Memory*>(shared));
    };
    Memory* argument = &global;
    emulator::Processor(kWaveLanes)
        .run({"test", body, {kWaveLanes, sizeof(Memory)}}, {}, kWaveLanes,
             static_cast<const void*>(&argument), false);
}

struct Message {
    alignas(Words) std::array<int, kWaveLanes> numbers = {};
    isa::Mbarrier barrier = {};
};

constexpr int kNumberBytes = sizeof Message::numbers;

Message counting() {
    Message message;
    std::iota(message.numbers.begin(), message.numbers.end(), 0);
    return message;
}

/// Sends the numbers through shared memory, and adds 1 to each.
template <int kExpectedBytes, int kParity>
void copy_in_bulk(Message& global, Message& shared) {
    if (isa::is_elected()) {
        shared.numbers = global.numbers;
        isa::open_barrier(shared.barrier, 1);
        isa::arrive_expecting(shared.barrier, kExpectedBytes);
        isa::copy_bulk(&shared.numbers, &global.numbers, kNumberBytes, shared.barrier);
    }
    isa::sync_wave();
    isa::wait_for_phase(shared.barrier, kParity);
    global.numbers[isa::thread()] = shared.numbers[isa::thread()] + 1;
}

TEST(EmulatedHopper, LandsABulkCopyOnlyAtAWaitForItsPhase) {
    Message message = counting();
    run_wave<Message, copy_in_bulk<kNumberBytes, 0>>(message);
    EXPECT_EQ(message.numbers.back(), kWaveLanes);

    // The phase before the first counts as over.
    run_wave<Message, copy_in_bulk<kNumberBytes, 1>>(message);
    EXPECT_EQ(std::ranges::count(message.numbers, 0), kWaveLanes);
}

template <int kArrivals, bool kCloses>
void copy_by_lanes(Message& global, Message& shared) {
    if (isa::is_elected()) {
        isa::open_barrier(shared.barrier, kArrivals);
    }
    isa::sync_wave();
    isa::copy_async<4>(&shared.numbers[isa::thread()], &global.numbers[isa::thread()]);
    isa::arrive_after_copies(shared.barrier);
    if (kCloses) {
        isa::close_barrier(shared.barrier);
    }
    isa::sync_wave();
    isa::wait_for_phase(shared.barrier, 0);
    global.numbers[isa::thread()] = shared.numbers[kWaveLanes - 1 - isa::thread()];
}

TEST(EmulatedHopper, LandsEveryLanesCopiesWithThePhase) {
    Message message = counting();
    run_wave<Message, copy_by_lanes<kWaveLanes, false>>(message);
    EXPECT_EQ(message.numbers.front(), kWaveLanes - 1);
    EXPECT_EQ(message.numbers.back(), 0);
}

void arrive_unopened(Message& /*global*/, Message& shared) {
    isa::arrive_at(shared.barrier);
}

template <void (*kBody)(Message&, Message&)>
testing::AssertionResult is_refused(const char* cause) {
    Message message = counting();
    return fails_with([&] { run_wave<Message, kBody>(message); }, {cause});
}

TEST(EmulatedHopper, RefusesABarrierThatIsMiscountedOrNotOpen) {
    EXPECT_TRUE((is_refused<copy_in_bulk<kNumberBytes + 16, 0>>("every lane waits")));
    EXPECT_TRUE((is_refused<copy_in_bulk<kNumberBytes - 16, 0>>("every lane waits")));
    EXPECT_TRUE((is_refused<copy_by_lanes<kWaveLanes + 1, false>>("every lane waits")));
    EXPECT_TRUE((is_refused<copy_by_lanes<kWaveLanes - 1, false>>("more arrivals")));
    EXPECT_TRUE((is_refused<copy_by_lanes<kWaveLanes, true>>("in flight")));
    EXPECT_TRUE(is_refused<arrive_unopened>("not open"));
}

template <int kRows>
struct Factors {
    static constexpr int kParts = 8;
    using Sums = std::array<std::array<float, kRows / 2>, kWaveLanes>;

    alignas(1024) std::array<Words, 2 * kParts * kRows> rows;
    std::array<Words, kWaveLanes> weights;
    Sums by_wgmma;
    Sums by_mma;
};

template <int kRows>
void multiply_both_ways(Factors<kRows>& factors, Factors<kRows>& /*shared*/) {
    const int lane = isa::thread();
    isa::show_to_products();
    isa::begin_products();
    for (int part = 0; part < factors.kParts; ++part) {
        isa::multiply_async(factors.weights[lane], &factors.rows, part, factors.by_wgmma[lane],
                            part > 0);
        isa::multiply_by_mma(factors.weights[lane], &factors.rows, part, factors.by_mma[lane],
                             part > 0);
    }
    isa::commit_products();
    isa::wait_for_products(factors.by_wgmma[lane]);
}

template <int kRows>
void expect_the_same_sums() {
    std::mt19937 random(kRows);
    const auto pair = [&]() -> Word { return (random() & 0x81FF81FF) | 0x3E003E00; };
    const auto piece = [&] { return Words{pair(), pair(), pair(), pair()}; };
    Factors<kRows> factors = {};
    std::ranges::generate(factors.rows, piece);
    std::ranges::generate(factors.weights, piece);
    factors.by_mma.back().back() = 1;  // which the first part must drop

    run_wave<Factors<kRows>, multiply_both_ways<kRows>>(factors);
    EXPECT_EQ(factors.by_mma, factors.by_wgmma) << kRows;
    EXPECT_NE(factors.by_mma.front().front(), 0);
}

// It is all that the products of later chips do not share with the emulated ones.
TEST(EmulatedHopper, GetsTheSameSumsFromThePlainSpellingOfWgmma) {
    expect_the_same_sums<8>();
    expect_the_same_sums<16>();
    expect_the_same_sums<128>();
}

}  // namespace
}  // namespace halfbyte::gpu
