#pragma once

// What the models of instructions for a whole wave share.

#include "device/gpu/emulator/common_instructions.h"

namespace halfbyte::gpu::isa {

using Lanes = std::span<void* const>;

template <class Operands>
Operands& of(Lanes lanes, std::size_t lane) {
    return *static_cast<Operands*>(lanes[lane]);
}

/// This lane's operands, once the whole wave has come and the instruction has run.
template <class Operands>
Operands execute(emulator::WaveInstruction instruction, Operands operands) {
    emulator::join_wave(instruction, &operands);
    return operands;
}

template <class Decode>
constexpr std::array<float, 256> byte_values(Decode decode) {
    std::array<float, 256> values = {};
    for (std::size_t code = 0; code < values.size(); ++code) {
        values[code] = decode(code);
    }
    return values;
}

inline constexpr std::array kE4m3Values = byte_values(from_e4m3);

inline Float4 widen(Word codes, const std::array<float, 256>& values) {
    return Float4{values[codes & 0xFF], values[codes >> 8 & 0xFF], values[codes >> 16 & 0xFF],
                  values[codes >> 24]};
}

/// Elements fill a lane's registers from the low bits up.
template <int kBits, class Registers>
Word element(const Registers& words, int index) {
    return words[index * kBits / 32] >> (index * kBits % 32) & ((1U << kBits) - 1);
}

/// A is 16 x depth, and B is depth x columns.
template <int kDepth, int kColumns>
struct Matrices {
    using Column = std::array<Float4, 4>;

    void set_a(int row, int k, float value) { a[k][row / 4][row % 4] = value; }

    /// Adds the products of `count` values of k, from `first`, in steps of `stride`.
    Column add_products(Column sums, int column, int first, int count, int stride) const {
        for (int k = first; count > 0; --count, k += stride) {
            const float factor = b[column][k];
            sums = {sums[0] + a[k][0] * factor, sums[1] + a[k][1] * factor,
                    sums[2] + a[k][2] * factor, sums[3] + a[k][3] * factor};
        }
        return sums;
    }

    std::array<Column, kDepth> a;
    std::array<std::array<float, kDepth>, kColumns> b;
};

template <class A, class B = A>
struct ProductOperands {
    A a;
    B b;
    Float4 c;
};

}  // namespace halfbyte::gpu::isa
