#pragma once

// Models of the instructions in targets/amd_loads.inc.

#include "device/gpu/emulator/common_instructions.h"

namespace halfbyte::gpu::isa {

/// Lane l's bytes go `kBytes` * l past `first_lane`, which the whole wave must agree on. Only
/// gfx950 loads 16. What was there is lost at once, and the load lands only at the wait for it.
template <int kBytes>
void load_to_shared(void* first_lane, const void* from) {
    static_assert(kBytes == 4 || kBytes == 16);
    std::byte* to = static_cast<std::byte*>(first_lane) + kBytes * (thread() % 64);
    if (reinterpret_cast<std::uintptr_t>(to) % kBytes != 0) {
        emulator::fault("a load to shared memory is not aligned to its size");
    }

    // Its source need only be aligned to a word.
    std::array<Word, kBytes / 4> words = {};
    for (std::size_t i = 0; i < words.size(); ++i) {
        words[i] = load<Word>(static_cast<const Word*>(from) + i);
    }
    std::memset(to, 0xFF, kBytes);
    emulator::in_flight().copies.start({to, std::as_bytes(std::span(words))});
    emulator::in_flight().copies.commit();
}

/// The same from a buffer. The wave must also agree on `base` and `wave_offset`.
template <int kBytes>
void load_to_shared(void* first_lane, const void* base, Word lane_offset, Word wave_offset) {
    if (std::uint64_t{lane_offset} + wave_offset + kBytes >= std::uint64_t{1} << 32) {
        emulator::fault("a load reaches 4 GiB into its buffer");
    }
    load_to_shared<kBytes>(first_lane,
                           static_cast<const std::byte*>(base) + lane_offset + wave_offset);
}

/// For all of this wave's loads to shared memory but the last few. A chip counts its other loads
/// and stores too, and so may wait for more.
template <int kLeftInFlight>
void wait_for_loads(const Site& site = Site::current()) {
    if (emulator::is_kept(site)) {
        emulator::in_flight().copies.wait(kLeftInFlight);
        sync_wave();
    }
}

/// One that leaves the loads in flight.
inline void barrier_between_stages(const Site& site = Site::current()) {
    barrier(site);
}

/// These two do not wait for any.
template <class Value>
Value read_shared(const void* from) {
    if (reinterpret_cast<std::uintptr_t>(from) % sizeof(Value) != 0) [[unlikely]] {
        emulator::fault("a read of shared memory is not aligned to its size");
    }
    return *static_cast<const Value*>(from);
}

template <class Value>
void write_shared(void* to, Value value) {
    *static_cast<Value*>(to) = value;
}

inline void keep_order() {}

}  // namespace halfbyte::gpu::isa
