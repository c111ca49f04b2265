#pragma once

// One block of 32 values. The loops have fixed lengths and no branches, so that they vectorise.

#include <array>
#include <cmath>

#include "base/numbers.h"

namespace halfbyte {

/// Code 0 stands for a subnormal float, which kernels flush to zero.
inline constexpr int kLowestScaleCode = 1;

/// Zero is always positive, as in Quark's files.
inline std::uint32_t stored_code(RoundedE2m1 rounded) {
    return rounded.code == 8 ? 0 : rounded.code;
}

/// As bits, which sort as the magnitudes do, with infinity and NaN last.
inline std::int32_t largest_magnitude_bits(const float* values, int count) {
    std::int32_t largest = 0;
    for (int i = 0; i < count; ++i) {
        largest = std::max(largest, std::bit_cast<std::int32_t>(values[i]) & 0x7FFFFFFF);
    }
    return largest;
}

/// Exact, since a scale is a power of two.
inline float inverse_scale(int code) {
    return std::bit_cast<float>((254 - code) << 23);
}

inline int even_scale_code(const float* block) {
    constexpr int kHighest = 252;  // beyond it, a decoded value would overflow
    const auto largest = std::bit_cast<float>(largest_magnitude_bits(block, kMxBlock));
    return std::min(even_scale_code(largest), kHighest);
}

/// The scale code with the least squared error, each value's weighted by `importance(i)`.
///
/// Only the even rule's scale and half of it can win. A larger one adds only the value 8, and every
/// magnitude is below 7. A quarter costs the largest value more than it can save the other 31.
template <class Importance>
int least_error_scale_code(const float* block, const Importance& importance) {
    const int code = std::max(even_scale_code(block), kLowestScaleCode);
    const float inverse = inverse_scale(code);

    std::array<float, kMxBlock> gains;
    for (int i = 0; i < kMxBlock; ++i) {
        const float magnitude = std::abs(block[i]) * inverse;
        const float coarse = magnitude - round_to_e2m1(magnitude).magnitude;
        const float fine = magnitude - round_to_e2m1(2 * magnitude).magnitude / 2;
        // The margin exceeds the rounding of this sum, so the finer scale never wins by accident.
        gains[i] = importance(i) * (coarse * coarse - fine * fine * (1 + 0x1p-16F));
    }
    for (int i = 0; i < 16; ++i) {
        gains[i] += gains[i + 16];
    }
    for (int i = 0; i < 8; ++i) {
        gains[i] += gains[i + 8];
    }
    for (int i = 0; i < 4; ++i) {
        gains[i] += gains[i + 4];
    }
    const float gain = (gains[0] + gains[2]) + (gains[1] + gains[3]);
    return gain > 0 && code > kLowestScaleCode ? code - 1 : code;
}

}  // namespace halfbyte
