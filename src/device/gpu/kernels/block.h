#pragma once

// What the threads of a block do together. Every thread must make each call.

#include <bit>

#include "device/gpu/arguments/common.h"
#include "device/gpu/kernels/traits.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

using isa::barrier;
using isa::block;
using isa::load;
using isa::store;
using isa::thread;

inline constexpr int kWaves = kThreads / kLanes;  // in a block of the usual size

/// The shared memory of a kernel that needs none.
struct Nothing {};

HALFBYTE_DEVICE int lane() {
    return thread() % kLanes;
}

HALFBYTE_DEVICE int wave() {
    return isa::same_in_wave(thread() / kLanes);
}

HALFBYTE_DEVICE int waves() {
    return isa::threads() / kLanes;
}

/// A kernel's arguments, read again. Or else the compiler works out all that follows from them
/// before the outermost loop, and runs out of registers.
template <class Arguments>
HALFBYTE_DEVICE const Arguments& reread(const Arguments& args) {
    return (&args)[isa::afresh(0)];
}

/// For a loop in which the lanes of a wave must stay together, even past the end.
HALFBYTE_DEVICE bool wave_is_below(int index, int end) {
    return index - lane() < end;
}

template <class Value>
HALFBYTE_DEVICE Value lesser(Value left, Value right) {
    return right < left ? right : left;
}

template <class Value>
HALFBYTE_DEVICE Value greater(Value left, Value right) {
    return left < right ? right : left;
}

inline constexpr auto kAdd = [](auto left, auto right) { return left + right; };
inline constexpr auto kLargest = [](auto left, auto right) { return left < right ? right : left; };

template <class Value>
HALFBYTE_DEVICE Value swap_lanes(Value value, int distance) {
    auto words = std::bit_cast<std::array<Word, sizeof(Value) / 4>>(value);
#pragma unroll
    for (Word& word : words) {
        word = isa::swap_lanes(word, distance);
    }
    return std::bit_cast<Value>(words);
}

/// Combines the values of each `kCount` neighbouring lanes, and gives them all the result.
template <int kCount, class Value, class Combine>
HALFBYTE_DEVICE Value reduce_lanes(Value value, Combine combine) {
#pragma unroll
    for (int distance = 1; distance < kCount; distance *= 2) {
        value = combine(value, swap_lanes(value, distance));
    }
    return value;
}

/// Shared memory through which waves pass one value each.
struct WaveSlots {
    template <class Value>
    HALFBYTE_DEVICE Value& of(int wave) {
        static_assert(sizeof(Value) <= sizeof(Words));
        return reinterpret_cast<Value&>(slots[wave]);
    }

    std::array<Words, kMostThreads / kLanes> slots;
};

/// Combines the values of all threads in a fixed order. It is a barrier too.
template <class Value, class Combine>
HALFBYTE_DEVICE Value reduce_block(Value value, Combine combine, WaveSlots& shared) {
    value = reduce_lanes<kLanes>(value, combine);
    if (lane() == 0) {
        shared.of<Value>(wave()) = value;
    }
    barrier();
    value = shared.of<Value>(0);
    for (int other = 1; other < waves(); ++other) {
        value = combine(value, shared.of<Value>(other));
    }
    barrier();
    return value;
}

struct Prefix {
    int before;
    int total;
};

/// Of one count for each wave.
HALFBYTE_DEVICE Prefix scan_waves(int count, WaveSlots& shared) {
    if (lane() == 0) {
        shared.of<int>(wave()) = count;
    }
    barrier();
    Prefix prefix = {0, 0};
    for (int other = 0; other < waves(); ++other) {
        prefix.before += other < wave() ? shared.of<int>(other) : 0;
        prefix.total += shared.of<int>(other);
    }
    barrier();
    return prefix;
}

/// Of one count for each thread.
HALFBYTE_DEVICE Prefix scan_block(int count, WaveSlots& shared) {
    int before = 0;
    for (int distance = 1; distance < kLanes; distance *= 2) {
        const int other = swap_lanes(count, distance);
        before += (lane() & distance) != 0 ? other : 0;
        count += other;
    }
    const Prefix earlier = scan_waves(count, shared);
    return {earlier.before + before, earlier.total};
}

/// True in the last of `blocks` to come here, which then sees what they all have written. The
/// counter starts at zero, and is left so.
HALFBYTE_DEVICE bool is_last_to_arrive(int* counter, int blocks, WaveSlots& shared) {
    isa::finish_stores();
    barrier();
    if (thread() == 0) {
        const bool is_last = isa::arrive(counter) == blocks - 1;
        if (is_last) {
            store(counter, 0);
        }
        shared.of<bool>(0) = is_last;
    }
    barrier();
    const bool is_last = isa::same_in_wave(shared.of<bool>(0) ? 1 : 0) != 0;
    barrier();
    return is_last;
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
