#pragma once

// Models of the instructions that every chip has.

#include <cmath>
#include <cstring>
#include <utility>

#include "device/gpu/emulator/lanes.h"

#define HALFBYTE_DEVICE inline

namespace halfbyte::gpu::isa {

using emulator::Site;

inline int thread() {
    return emulator::place.thread;
}

inline int threads() {
    return emulator::place.threads;
}

inline Grid block() {
    return emulator::place.block;
}

inline int blocks_in_x() {
    return emulator::place.grid.x;
}

inline int same_in_wave(int value) {
    return value;
}

inline int afresh(int value) {
    return value;
}

inline void barrier(const Site& site = Site::current()) {
    if (emulator::is_kept(site)) {
        emulator::join_block();
    }
}

template <class Value>
void note_access(const void* address, bool writes) {
    if (reinterpret_cast<std::uintptr_t>(address) % sizeof(Value) != 0) [[unlikely]] {
        emulator::fault("an access to memory is not aligned to its size");
    }
    if (emulator::place.counts_traffic) [[unlikely]] {
        emulator::count_access(address, writes);
    }
}

template <class Value>
Value load(const void* from) {
    note_access<Value>(from, false);
    return *static_cast<const Value*>(from);
}

template <class Value>
void store(void* to, Value value) {
    note_access<Value>(to, true);
    *static_cast<Value*>(to) = value;
}

/// A device's lanes take turns on one thread.
inline int count_up(int* counter, int amount) {
    return (*counter += amount) - amount;
}

/// Leaves it at zero.
inline int take_count(int* counter) {
    return std::exchange(*counter, 0);
}

/// Comes before the barrier after which one thread calls `arrive` or `send_signal` for its block.
inline void finish_stores() {}

/// Counts up. It publishes what the block has written, and lets it read what earlier ones have.
inline int arrive(int* counter) {
    const int earlier = count_up(counter, 1);
    emulator::give_way();
    return earlier;
}

inline float exp2(float value) {
    return value < -126 ? 0 : std::exp2(value);  // the chips flush what is not a normal number
}

/// A chip's may be off by a unit in the last place.
inline float reciprocal(float value) {
    return 1 / value;
}

inline Word pack_bf16(float low, float high) {
    return to_bf16(low) | Word{to_bf16(high)} << 16;
}

Word swap_lanes(Word value, int distance);
std::uint64_t ballot(bool vote);
Word largest_in_wave(Word value);

/// Orders the lanes' accesses to memory, as a barrier does for a block.
void sync_wave(const Site& site = Site::current());

/// As `arrive`, but for blocks that wait, on any device. A signal only rises, and may wrap.
void send_signal(Word* to, Word value);
void wait_for_signal(Word* from, Word value, double deadline_seconds);

double seconds();

Float4 widen_e4m3(Word codes);

}  // namespace halfbyte::gpu::isa
