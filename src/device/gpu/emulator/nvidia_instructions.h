#pragma once

// Models of the instructions that only NVIDIA's chips have.

#include "device/gpu/emulator/common_instructions.h"
#include "device/gpu/emulator/mbarrier.h"

namespace halfbyte::gpu::isa {

Float4 mma_m16n8k16_bf16(Words a, std::array<Word, 2> b, Float4 c);

inline Word multiply_bf16_pairs(Word left, Word right) {
    return pack_bf16(from_bf16(left) * from_bf16(right),
                     from_bf16(left >> 16) * from_bf16(right >> 16));
}

inline Word add_bf16_pairs(Word left, Word right) {
    return pack_bf16(from_bf16(left) + from_bf16(right),
                     from_bf16(left >> 16) + from_bf16(right >> 16));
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
void wait_for_copies(const Site& site = Site::current()) {
    if (emulator::is_kept(site)) {
        emulator::in_flight().copies.wait(kLeftInFlight);
    }
}

void start_product(const emulator::RowProduct& product);
void finish_products(int groups_left);

/// A wave's share of a `wgmma`. It multiplies `a`, as `mma_m16n8k16_bf16` takes it, by 16 values of
/// each row, from 16 * `part`. All rows' first 64 values lie together, in swizzled pieces, then
/// their next 64. They are read, and the sums written, at the wait.
template <std::size_t kSums>
void multiply_async(Words a, const void* rows, int part, std::array<float, kSums>& sums,
                    bool adds) {
    start_product(
        {{a[0], a[1], a[2], a[3]}, static_cast<const std::uint16_t*>(rows), part, sums, adds});
}

/// Each group of products starts with it, once its registers are set.
inline void begin_products(const Site& site = Site::current()) {
    emulator::in_flight().products.has_begun = emulator::is_kept(site);
}

inline void commit_products() {
    emulator::in_flight().products.started.commit();
    emulator::in_flight().products.has_begun = false;
}

template <int kLeftInFlight = 0, std::size_t kSums>
void wait_for_products(std::array<float, kSums>& /*sums*/, const Site& site = Site::current()) {
    if (emulator::is_kept(site)) {
        finish_products(kLeftInFlight);
    }
}

/// The proxy fence. Without it, products may miss what stores and `copy_async` have written.
inline void show_to_products(const Site& site = Site::current()) {
    if (emulator::is_kept(site)) {
        emulator::in_flight().products.lacks_proxy_fence = false;
    }
}

/// Only the compiler heeds it.
template <class Registers>
void settle(Registers& /*registers*/) {}

/// Emulated kernels run one at a time.
inline void wait_for_earlier_kernels() {}

}  // namespace halfbyte::gpu::isa
