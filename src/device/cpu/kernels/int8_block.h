#pragma once

#include "device/cpu/kernels/vectors.h"

namespace halfbyte {
namespace {

/// x86's dot instructions want one side unsigned, so an E2M1 weight w is used as 2w + 12.
inline constexpr int kWeightOffset = 12;
inline constexpr Bytes16 kUnsignedWeights = {12, 13, 14, 15, 16, 18, 20, 24,
                                             12, 11, 10, 9,  8,  6,  4,  0};

/// For the same reason, some CPUs use an int8 weight w as w + 128.
inline constexpr int kInt8Offset = 128;
inline constexpr std::int32_t kInt8OffsetBits = ~0x7F7F7F7F;  // flipping them adds it to four

/// 32 activations, rounded to meet a block of weights that has `Groups` scales.
template <int Groups>
struct Int8Block {
    /// Four to a word. For 4-bit weights: the even ones of each eight, then the odd, as a weight's
    /// nibbles unpack.
    std::int32_t words[8];
    std::int32_t starts[Groups];  // the first value of each group's sum, which cancels the offset
    float scale;                  // for E2M1 weights, includes the half that undoes 2w
};

}  // namespace
}  // namespace halfbyte
