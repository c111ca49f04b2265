// The emulator is worth only as much as the faults that it finds.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "device/gpu/emulator/emulated_driver.h"
#include "device/gpu/emulator/instructions.h"
#include "support/errors.h"

namespace halfbyte::gpu {
namespace {

using Numbers = std::array<int, kThreads>;
using Body = void (*)(const void*, void*);

Numbers& numbers_in(const void* memory) {
    return *static_cast<Numbers*>(const_cast<void*>(memory));
}

Numbers run_blocks(Body body, int blocks, int lanes) {
    alignas(Words) Numbers numbers = {};
    emulator::Processor(lanes).run({"test", body, {kThreads, sizeof(Numbers)}}, {blocks}, kThreads,
                                   &numbers, false);
    return numbers;
}

Numbers run_block(Body body, int lanes = 64) {
    return run_blocks(body, 1, lanes);
}

template <bool kWaits>
void reverse_threads(const void* output, void* shared) {
    numbers_in(shared)[isa::thread()] = isa::thread();
    if (kWaits) {
        isa::barrier();
    }
    numbers_in(output)[isa::thread()] = numbers_in(shared)[kThreads - 1 - isa::thread()];
}

TEST(Emulator, ShowsAMissingBarrier) {
    Numbers reversed = {};
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    for (const int lanes : {32, 64}) {
        EXPECT_EQ(run_block(reverse_threads<true>, lanes), reversed);
        EXPECT_NE(run_block(reverse_threads<false>, lanes), reversed);
    }
}

template <bool kWaits, int kDistance>
void pass_on_in_wave(const void* output, void* shared) {
    numbers_in(shared)[isa::thread()] = 1;
    if (kWaits) {
        isa::sync_wave();
    }
    const int sender = isa::thread() % 32 + kDistance;
    const bool gets_it =
        sender < 0 || sender >= 32 || numbers_in(shared)[isa::thread() + kDistance] == 1;
    numbers_in(output)[isa::thread()] += gets_it ? 1 : 0;
}

TEST(Emulator, ShowsLanesThatCountOnTheirOrder) {
    const auto received = [](Body body) {
        const Numbers numbers = run_blocks(body, 2, 32);
        return std::reduce(numbers.begin(), numbers.end());
    };
    EXPECT_EQ(received(pass_on_in_wave<true, 1>), 2 * kThreads);
    EXPECT_EQ(received(pass_on_in_wave<true, -1>), 2 * kThreads);
    EXPECT_LT(received(pass_on_in_wave<false, 1>), 2 * kThreads);
    EXPECT_LT(received(pass_on_in_wave<false, -1>), 2 * kThreads);
}

constexpr int kArrivingBlocks = 3;

/// Each block's last thread counts in number 0. The last block to arrive copies that to number 1.
template <bool kWaits>
void count_and_arrive(const void* output, void* /*shared*/) {
    Numbers& numbers = numbers_in(output);
    numbers[0] += isa::thread() == kThreads - 1 ? 1 : 0;
    if (kWaits) {
        isa::barrier();
    }
    const bool is_last = isa::thread() == 0 && isa::arrive(&numbers[2]) == kArrivingBlocks - 1;
    isa::barrier();
    if (is_last) {
        numbers[1] = numbers[0];
    }
}

TEST(Emulator, ShowsABlockThatArrivesBeforeItHasWritten) {
    EXPECT_EQ(run_blocks(count_and_arrive<true>, kArrivingBlocks, 64)[1], kArrivingBlocks);
    EXPECT_LT(run_blocks(count_and_arrive<false>, kArrivingBlocks, 64)[1], kArrivingBlocks);
}

/// Each thread copies its own number to shared memory, twice, and adds what it finds there.
template <int kLeftInFlight>
void copy_twice(const void* output, void* shared) {
    int& own = numbers_in(output)[isa::thread()];
    own = isa::thread();
    int* copies = &numbers_in(shared)[2 * isa::thread() % kThreads];
    for (int i = 0; i < 2; ++i) {
        copies[i] = own;
        isa::copy_async<4>(&copies[i], &own);
        isa::commit_copies();
    }
    isa::wait_for_copies<kLeftInFlight>();
    own = (copies[0] == own ? 1 : 0) + (copies[1] == own ? 1 : 0);
}

TEST(Emulator, LandsACopyOnlyAtItsWaitAndSpoilsWhatWasThere) {
    EXPECT_EQ(std::ranges::count(run_block(copy_twice<0>, 32), 2), kThreads);
    EXPECT_EQ(std::ranges::count(run_block(copy_twice<1>, 32), 1), kThreads);
    EXPECT_EQ(std::ranges::count(run_block(copy_twice<2>, 32), 0), kThreads);
}

TEST(Emulator, RefusesWhatAChipWouldHangOrFaultOn) {
    const Body split_wave = [](const void*, void*) {
        if (isa::thread() % 2 == 0) {
            isa::swap_lanes(1, 1);
        }
    };
    const Body split_block = [](const void*, void*) {
        if (isa::thread() < 64) {
            isa::barrier();
        }
    };
    const Body misaligned = [](const void* output, void*) {
        isa::load<Words>(&numbers_in(output)[1]);
    };
    EXPECT_TRUE(fails_with([&] { run_block(split_wave); }, {"part of a wave"}));
    EXPECT_TRUE(fails_with([&] { run_block(split_block); }, {"part of a block"}));
    EXPECT_TRUE(fails_with([&] { run_block(misaligned); }, {"not aligned"}));
}

TEST(Emulator, CountsEachLineOnceForReadingAndOnceForWriting) {
    alignas(64) Numbers numbers = {};
    const Body body = [](const void* memory, void*) {
        Numbers& all = numbers_in(memory);
        isa::store(&all[isa::thread() % 16], isa::load<int>(&all[isa::thread()]));
    };
    EXPECT_EQ(
        emulator::Processor(64).run({"test", body, {kThreads, 1}}, {3}, kThreads, &numbers, true),
        sizeof numbers + 64);
}

// Otherwise the lines counted would depend on where the heap puts a buffer.
TEST(Emulator, AllocatesZerosAlignedAsARealDriverDoes) {
    for (int round = 0; round < 3; ++round) {  // later ones reuse the memory that was written
        const auto driver = make_emulated_driver(Chip::gfx950);
        for (const std::size_t bytes : {1, 48, 1000, 4096, 70'001}) {
            const std::span memory(driver->allocate(bytes), bytes);
            EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory.data()) % 256, 0) << bytes;
            EXPECT_EQ(std::ranges::count(memory, std::byte{0}), bytes);
            std::ranges::fill(memory, std::byte{0xFF});
        }
    }
}

}  // namespace
}  // namespace halfbyte::gpu
