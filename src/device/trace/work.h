#pragma once

#include <array>

#include "device/backend.h"

namespace halfbyte {

/// What a product is multiplied in, on a processor that has the instructions for it.
enum class Arithmetic { int8, bf16, f32 };

inline constexpr std::array kArithmetics = {Arithmetic::int8, Arithmetic::bf16, Arithmetic::f32};

struct ByArithmetic {
    std::array<double, kArithmetics.size()> values = {};

    double& operator[](Arithmetic kind) { return values[static_cast<std::size_t>(kind)]; }
    double operator[](Arithmetic kind) const { return values[static_cast<std::size_t>(kind)]; }
};

/// What no kernel for an op can avoid.
struct Work {
    double bytes = 0;            // read or written, each counted once
    ByArithmetic multiply_adds;  // of products; norms, RoPE, softmax and sampling count as none

    double all_multiply_adds() const;
    Work& operator+=(const Work& other);
};

/// The most that a device does in a second. A peak that is not known is 0.
struct Peaks {
    double bytes = 0;
    ByArithmetic multiply_adds;

    double memory_seconds(const Work& work) const { return work.bytes / bytes; }
    double arithmetic_seconds(const Work& work, Arithmetic kind) const;
    double arithmetic_seconds(const Work& work) const;

    /// The roofline: the greater of the two.
    double least_seconds(const Work& work) const;
};

/// Downloads the positions or the chosen experts, where the work depends on them.
Work work_of(const AnyOp& call, Backend& device);

}  // namespace halfbyte
