#pragma once

// Models of the instructions in device/amd.hip and device/nvidia.cu.

#include <atomic>
#include <cmath>
#include <cstring>

#include "backends/gpu/emulator/lanes.h"

#define HALFBYTE_DEVICE inline

namespace halfbyte::gpu::isa {

inline int thread() {
    return emulator::place.thread;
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

inline void barrier() {
    emulator::join_block();
}

inline void trap() {
    emulator::fault("the kernel gave up waiting");
}

template <class Value>
void note_access(const void* address, bool writes) {
    if (reinterpret_cast<std::uintptr_t>(address) % sizeof(Value) != 0) [[unlikely]] {
        emulator::fault("an access to memory is not aligned to its size");
    }
    if (emulator::place.traffic != nullptr) [[unlikely]] {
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

inline float exp2(float value) {
    return value < -126 ? 0 : std::exp2(value);  // the chips flush what is not a normal number
}

inline Word pack_bf16(float low, float high) {
    return to_bf16(low) | Word{to_bf16(high)} << 16;
}

Word swap_lanes(Word value, int distance);
std::uint64_t ballot(bool vote);
void send_signal(Word* to, Word value);
Word read_signal(Word* from);
double seconds();

Float4 widen_e4m3(Word codes);
Float4 widen_e4m3_fnuz(Word codes);

// No vendor says in what order these add. Each has its own here, so mixing them changes the bits.
Float4 mfma_16x16x32_bf16(Words a, Words b, Float4 c);
Float4 mfma_16x16x16_bf16(std::array<Word, 2> a, std::array<Word, 2> b, Float4 c);
Float4 mma_m16n8k16_bf16(Words a, std::array<Word, 2> b, Float4 c);

/// A is FP4, and B is FP4 or else FP8.
template <bool kFp4>
Float4 mfma_scale_16x16x128(Words a, Word a_scale, const std::array<Words, 2>& b, Word b_scale,
                            Float4 c);

}  // namespace halfbyte::gpu::isa
