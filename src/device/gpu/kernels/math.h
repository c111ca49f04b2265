#pragma once

// The kernels link no vendor library, so they bring the few functions that they need.

#include <numbers>

#include "device/gpu/kernels/block.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

HALFBYTE_DEVICE float exponential(float value) {
    return isa::exp2(value * std::numbers::log2e_v<float>);
}

HALFBYTE_DEVICE float inverse_root(float value) {
    return 1 / __builtin_sqrtf(value);
}

/// Orders as magnitudes do, with infinity and then NaN at the top.
HALFBYTE_DEVICE Word magnitude_bits(float value) {
    return std::bit_cast<Word>(value) & 0x7FFFFFFF;
}

inline constexpr Word kInfinityBits = 0x7F800000;

/// By log x = 2 artanh((x - 1) / (x + 1)), with that one's series up to an odd power.
template <int kLastPower>
HALFBYTE_DEVICE float log_of_one_plus(float excess) {
    const float ratio = excess / (excess + 2);
    float series = 0;
#pragma unroll
    for (int power = kLastPower; power >= 1; power -= 2) {
        series = series * (ratio * ratio) + 1.0F / power;
    }
    return 2 * ratio * series;
}

HALFBYTE_DEVICE float sigmoid(float value) {
    return 1 / (1 + exponential(-value));
}

HALFBYTE_DEVICE float softplus(float value) {
    return greater(value, 0.0F) + log_of_one_plus<13>(exponential(-__builtin_fabsf(value)));
}

/// Of a positive, normal number, to about seven digits.
HALFBYTE_DEVICE double logarithm(double value) {
    constexpr auto kLeast = std::bit_cast<std::int64_t>(std::numbers::sqrt2 / 2);
    const auto bits = std::bit_cast<std::int64_t>(value);
    const std::int64_t exponent = (bits - kLeast) >> 52;
    const auto near_one = std::bit_cast<double>(bits - (exponent << 52));
    return log_of_one_plus<9>(static_cast<float>(near_one - 1)) +
           static_cast<int>(exponent) * std::numbers::ln2;
}

struct Turn {
    float cosine;
    float sine;
};

/// In double precision, because angles reach a million radians.
HALFBYTE_DEVICE Turn turn_by(double angle) {
    constexpr double kCircle = 2 * std::numbers::pi;
    angle -= kCircle * __builtin_floor(angle * (1 / kCircle) + 0.5);
    double cosine = 1;
    double sine = 1;
#pragma unroll
    for (int power = 22; power >= 2; power -= 2) {
        cosine = 1 - cosine * (angle * angle) * (1.0 / (power * (power - 1)));
        sine = 1 - sine * (angle * angle) * (1.0 / (power * (power + 1)));
    }
    return {static_cast<float>(cosine), static_cast<float>(sine * angle)};
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
