#pragma once

// Models of the instructions in targets/amd.hip and targets/nvidia.cu.

#include <cmath>
#include <cstring>

#include "device/gpu/emulator/lanes.h"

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

// The rest are NVIDIA's alone.

inline Word multiply_bf16_pairs(Word left, Word right) {
    return pack_bf16(from_bf16(left) * from_bf16(right),
                     from_bf16(left >> 16) * from_bf16(right >> 16));
}

/// Each of the four low nibbles of `picks` names one of eight bytes. Its top bit spreads the sign.
inline Word pick_bytes(Word low, Word high, Word picks) {
    Word result = 0;
    for (int i = 0; i < 4; ++i, picks >>= 4) {
        const Word byte = ((picks & 4) != 0 ? high : low) >> (8 * (picks & 3)) & 0xFF;
        result |= ((picks & 8) != 0 ? (byte >> 7) * 0xFF : byte) << (8 * i);
    }
    return result;
}

/// Four 8 x 8 matrices of 16-bit values in shared memory. Lane 8m + r gives row r of matrix m. Word
/// m of lane 4g + t gets values 2t and 2t + 1 of its row g, or if transposed, of its column g.
template <bool kTransposed>
Words load_matrices(const void* row);

/// To shared memory, or zeros unless it `reads`. What was there is lost at once, and the copy lands
/// only at the lane's wait for its group.
template <int kBytes>
void copy_async(void* to, const void* from, bool reads = true) {
    using Bytes = std::array<std::byte, kBytes>;
    if (reinterpret_cast<std::uintptr_t>(to) % kBytes != 0) {
        emulator::fault("a copy to shared memory is not aligned to its size");
    }
    const Bytes bytes = reads ? load<Bytes>(from) : Bytes{};
    std::memset(to, 0xFF, kBytes);
    emulator::in_flight().copies.start({to, bytes});
}

inline void commit_copies() {
    emulator::in_flight().copies.commit();
}

template <int kLeftInFlight>
void wait_for_copies() {
    emulator::in_flight().copies.wait(kLeftInFlight);
}

/// Multiplies `a`, as `mma_m16n8k16_bf16` takes it, by 16 values of each row, from 16 * `part`.
/// Rows are 128 bytes, and their pieces are swizzled. They are read, and the sums written, at the
/// wait.
template <std::size_t kSums>
void multiply_async(Words a, const void* rows, int part, std::array<float, kSums>& sums,
                    bool adds) {
    if (reinterpret_cast<std::uintptr_t>(rows) % 1024 != 0) {
        emulator::fault("swizzled rows are not aligned");
    }
    emulator::in_flight().products.start(
        {{a[0], a[1], a[2], a[3]}, static_cast<const std::uint16_t*>(rows), part, sums, adds});
}

inline void commit_products() {
    emulator::in_flight().products.commit();
}

template <std::size_t kSums>
void wait_for_products(std::array<float, kSums>& /*sums*/) {
    emulator::in_flight().products.wait(0);
}

// These two are fences, whose absence no emulation shows.
inline void show_to_products() {}
inline void begin_products() {}

/// Orders the lanes' accesses to shared memory, as a barrier does for a block.
void sync_wave();

/// Emulated kernels run one at a time.
inline void wait_for_earlier_kernels() {}

}  // namespace halfbyte::gpu::isa
