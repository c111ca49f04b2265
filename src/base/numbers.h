#pragma once

// The narrow number formats that weights and caches are stored in.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>

namespace halfbyte {

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

constexpr float from_bf16(std::uint16_t code) {
    return std::bit_cast<float>(std::uint32_t{code} << 16);
}

/// Rounds to nearest, ties to even.
constexpr std::uint16_t to_bf16(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    if ((bits & 0x7FFFFFFF) > 0x7F800000) {
        return 0x7FC0;
    }
    return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

constexpr float from_f16(std::uint16_t code) {
    const std::uint32_t rest = code & 0x7FFF;
    float magnitude = std::bit_cast<float>((rest << 13) + (112U << 23));
    if (rest < 0x0400) {
        magnitude = static_cast<float>(rest) * 0x1p-24F;
    } else if (rest >= 0x7C00) {
        magnitude = rest == 0x7C00 ? kInfinity : kNan;
    }
    return (code & 0x8000) != 0 ? -magnitude : magnitude;
}

inline constexpr float kE4m3Max = 448;

constexpr bool is_e4m3_nan(std::uint8_t code) {
    return (code & 0x7F) == 0x7F;
}

/// OCP FP8 E4M3 ("FN"): bias 7, no infinity.
constexpr float from_e4m3(std::uint8_t code) {
    if (is_e4m3_nan(code)) {
        return kNan;
    }
    return from_f16(((code & 0x80) << 8) | ((code & 0x7F) << 7)) * 256;
}

/// AMD's older FP8 E4M3 ("FNUZ"): bias 8, and the code of minus zero is the only NaN.
constexpr float from_e4m3_fnuz(std::uint8_t code) {
    if (code == 0x80) {
        return kNan;
    }
    return from_f16(((code & 0x80) << 8) | ((code & 0x7F) << 7)) * 128;
}

/// Rounds to nearest, ties to even, and saturates at 448.
constexpr std::uint8_t to_e4m3(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t sign = (bits >> 24) & 0x80;
    if ((bits & 0x7FFFFFFF) > 0x7F800000) {
        return sign | 0x7F;
    }
    const float magnitude = std::min(std::bit_cast<float>(bits & 0x7FFFFFFF), kE4m3Max);
    if (magnitude < 0x1p-6F) {
        // A float near 2^14 has the spacing of the subnormal codes, so the sum does the rounding.
        return sign | (std::bit_cast<std::uint32_t>(magnitude + 0x1p14F) & 0x0F);
    }
    const auto rest = std::bit_cast<std::uint32_t>(magnitude);
    return sign | (((rest + 0x7FFFF + ((rest >> 20) & 1)) >> 20) - (120 << 3));
}

/// MXFP4 stores blocks of this many E2M1 codes, two a byte, with one E8M0 scale.
inline constexpr int kMxBlock = 32;

/// NVFP4 has the same codes, with one E4M3 scale for this many.
inline constexpr int kNvBlock = 16;

inline constexpr std::array<float, 16> kE2m1Values = {0,     0.5,  1,  1.5,  2,  3,  4,  6,
                                                      -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};

constexpr float from_e8m0(std::uint8_t code) {
    if (code == 0xFF) {
        return kNan;
    }
    return code == 0 ? 0x1p-127F : std::bit_cast<float>(std::uint32_t{code} << 23);
}

/// Quark's "even" rule: the E8M0 scale that brings a block's largest magnitude into [3.5, 7).
constexpr int even_scale_code(float largest) {
    return std::max(static_cast<int>((std::bit_cast<std::uint32_t>(largest) + 0x200000) >> 23) - 2,
                    0);
}

/// MXFP8 has E4M3 codes in the blocks of MXFP4. Its scale is the least power of two that brings a
/// block's largest magnitude within 448, so nothing saturates.
constexpr int mxfp8_scale_code(float largest) {
    return std::max(static_cast<int>((std::bit_cast<std::uint32_t>(largest) + 0x1FFFFF) >> 23) - 8,
                    0);
}

struct RoundedE2m1 {
    std::uint32_t code;
    float magnitude;
};

/// Rounds to nearest, ties to the even code, and saturates at 6. Has no branch, so it vectorises.
constexpr RoundedE2m1 round_to_e2m1(float value) {
    constexpr auto kOne = std::bit_cast<std::int32_t>(1.0F);
    constexpr auto kSix = std::bit_cast<std::int32_t>(6.0F);
    const auto bits = std::bit_cast<std::int32_t>(value);
    const std::int32_t magnitude = std::min(bits & 0x7FFFFFFF, kSix);
    const std::int32_t power = std::max(magnitude & 0x7F800000, kOne);

    // A float 2^22 times as large has the spacing of the codes here, so the sum does the rounding.
    const auto rounder = std::bit_cast<float>(power + (22 << 23));
    const float sum = std::bit_cast<float>(magnitude) + rounder;
    const std::uint32_t steps = std::bit_cast<std::uint32_t>(sum) & 7;
    return {(steps + ((power - kOne) >> 22)) | ((bits >> 28) & 8), sum - rounder};
}

}  // namespace halfbyte
