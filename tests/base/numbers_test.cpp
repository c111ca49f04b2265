#include "base/numbers.h"

#include <gtest/gtest.h>

#include <cmath>

namespace halfbyte {
namespace {

/// A minifloat's value by the textbook formula.
double value_of(int code, int exponent_bits, int mantissa_bits, int bias) {
    const int mantissa = code & ((1 << mantissa_bits) - 1);
    const int exponent = (code >> mantissa_bits) & ((1 << exponent_bits) - 1);
    const double magnitude = std::ldexp(mantissa + (exponent > 0 ? 1 << mantissa_bits : 0),
                                        std::max(exponent, 1) - bias - mantissa_bits);
    return (code >> (exponent_bits + mantissa_bits)) != 0 ? -magnitude : magnitude;
}

TEST(Numbers, EveryE4m3CodeDecodesExactlyInBothEncodings) {
    for (int code = 0; code < 256; ++code) {
        if (code % 128 == 127) {
            EXPECT_TRUE(std::isnan(from_e4m3(code)));
        } else {
            EXPECT_EQ(from_e4m3(code), value_of(code, 4, 3, 7));
        }
        EXPECT_EQ(to_e4m3(from_e4m3(code)), code == 255 ? 127 : code);

        if (code == 128) {
            EXPECT_TRUE(std::isnan(from_e4m3_fnuz(code)));
        } else {
            EXPECT_EQ(from_e4m3_fnuz(code), value_of(code, 4, 3, 8));
        }
    }
}

TEST(Numbers, E4m3RoundsToNearestEvenAndSaturates) {
    for (int code = 0; code < 126; ++code) {
        const float middle = (from_e4m3(code) + from_e4m3(code + 1)) / 2;
        EXPECT_EQ(to_e4m3(std::nextafter(middle, 0.0F)), code);
        EXPECT_EQ(to_e4m3(middle), code + code % 2);
        EXPECT_EQ(to_e4m3(-std::nextafter(middle, 500.0F)), 128 + code + 1);
    }
    EXPECT_EQ(from_e4m3(to_e4m3(470)), 448);
    EXPECT_EQ(from_e4m3(to_e4m3(-kInfinity)), -448);
}

TEST(Numbers, EveryF16DecodesExactly) {
    for (int code = 0; code < 0x10000; ++code) {
        if ((code & 0x7C00) != 0x7C00) {
            ASSERT_EQ(from_f16(code), value_of(code, 5, 10, 15));
        }
    }
    EXPECT_EQ(from_f16(0xFC00), -kInfinity);
    EXPECT_TRUE(std::isnan(from_f16(0x7C01)));
}

TEST(Numbers, Bf16RoundsToNearestEvenAndKeepsNan) {
    EXPECT_EQ(from_bf16(to_bf16(0x1.01p0F)), 1);
    EXPECT_EQ(from_bf16(to_bf16(0x1.0101p0F)), 0x1.02p0F);
    EXPECT_EQ(from_bf16(to_bf16(-0x1.03p0F)), -0x1.04p0F);
    EXPECT_TRUE(std::isnan(from_bf16(to_bf16(std::bit_cast<float>(0x7FFFFFFF)))));
}

TEST(Numbers, Mxfp4CodesAndScalesDecodeExactly) {
    for (int code = 0; code < 16; ++code) {
        EXPECT_EQ(kE2m1Values[code], value_of(code, 2, 1, 1));
    }
    for (int code = 0; code < 255; ++code) {
        EXPECT_EQ(from_e8m0(code), std::ldexp(1.0, code - 127));
    }
    EXPECT_TRUE(std::isnan(from_e8m0(255)));
}

}  // namespace
}  // namespace halfbyte
