#pragma once

#include "backends/cpu/kernels/vectors.h"

namespace halfbyte {
namespace {

/// Integer dot instructions want one side unsigned, so an E2M1 weight w is used as 2w + 12.
inline constexpr int kWeightOffset = 12;
inline constexpr Bytes16 kUnsignedWeights = {12, 13, 14, 15, 16, 18, 20, 24,
                                             12, 11, 10, 9,  8,  6,  4,  0};

/// 32 activations, rounded to meet a block of MXFP4 weights.
struct Int8Block {
    /// Four to a word: the even ones of each eight, then the odd, as a weight's nibbles unpack.
    std::int32_t words[8];
    std::int32_t start;  // the sum's first value, which cancels `kWeightOffset`
    float scale;         // includes the half that undoes 2w
};

}  // namespace
}  // namespace halfbyte
