#pragma once

#include "device/gpu/kernels/block.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// Higher for a higher score, and among equal scores for a lower index. No two are the same.
using Standing = std::uint64_t;

HALFBYTE_DEVICE Standing standing_of(float score, int index) {
    const auto bits = std::bit_cast<std::int32_t>(score + 0.0F);  // the sum turns -0 into 0
    return Standing{bits ^ ((bits >> 31) | 0x80000000)} << 32 | static_cast<Word>(~index);
}

HALFBYTE_DEVICE int index_of(Standing standing) {
    return ~static_cast<int>(standing);
}

HALFBYTE_DEVICE Standing best_in_wave(Standing own) {
    const Word score = isa::largest_in_wave(own >> 32);
    return Standing{score} << 32 | isa::largest_in_wave(own >> 32 == score ? own : 0);
}

/// Of a ballot: how many of the lanes below this one have voted.
HALFBYTE_DEVICE int votes_before(std::uint64_t votes) {
    return __builtin_popcountll(votes & ((1ULL << lane()) - 1));
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
