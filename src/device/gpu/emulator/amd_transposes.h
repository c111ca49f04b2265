#pragma once

// Models of the instructions in targets/amd_transposes.inc.

#include "device/gpu/emulator/amd_loads.h"

namespace halfbyte::gpu::isa {

/// Each lane names 8 bytes of shared memory. Those of 16 neighbouring lanes, end to end, are a
/// matrix of `kBits`-bit values in rows of 16, and the c-th of these lanes gets column c. Only
/// gfx950 has it. It waits for no load.
template <int kBits>
std::array<Word, 2> read_transposed(const void* from);

/// `load_to_shared` for each of `from`, to places that lie 1,024 bytes apart.
template <int kBytes, std::size_t kCount>
void load_kib_apart(std::byte* first_lane, const std::array<const std::byte*, kCount>& from) {
    for (std::size_t i = 0; i < kCount; ++i) {
        load_to_shared<kBytes>(first_lane + 1024 * i, from[i]);
    }
}

/// The compiler computes these before it, and moves no instruction across it.
template <std::size_t kCount>
void have_ready(const std::array<Word, kCount>& /*words*/) {}

/// Moves a value that is the same in a wave to a vector register, of which there are more.
template <class Value>
void keep_in_lanes(Value& /*value*/) {}

/// With one rounding.
inline Float4 multiply_add(Float4 left, Float4 right, Float4 added) {
    for (int i = 0; i < 4; ++i) {
        added[i] = std::fma(left[i], right[i], added[i]);
    }
    return added;
}

/// Whether it keeps a NaN depends on the chip.
inline float maximum(float left, float right) {
    return left < right ? right : left;
}

/// Of the four lanes that hold one column of a matrix instruction's results.
float maximum_of_column(float value);

}  // namespace halfbyte::gpu::isa
