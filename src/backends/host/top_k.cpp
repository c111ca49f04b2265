#include "backends/host/top_k.h"

#include <array>
#include <bit>

#include "base/error.h"

namespace halfbyte {
namespace {

/// An integer that orders as the float does. Unlike floats these stay ordered if one is a NaN.
std::uint32_t rank_of(float score) {
    const auto bits = std::bit_cast<std::uint32_t>(score + 0.0F);  // the sum turns -0 into 0
    return (bits >> 31) != 0 ? ~bits : bits | 0x80000000;
}

struct Threshold {
    std::uint32_t rank = 0;
    std::size_t ties = 0;  // how many scores of exactly that rank are chosen
};

/// Radix selection, a byte at a time from the highest.
Threshold find_threshold(std::span<const float> scores, std::size_t wanted) {
    std::uint32_t rank = 0;
    std::uint32_t known_bits = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
        std::array<std::uint32_t, 256> counts{};
        for (const float score : scores) {
            const std::uint32_t candidate = rank_of(score);
            if ((candidate & known_bits) == rank) {
                ++counts[(candidate >> shift) & 0xFF];
            }
        }
        std::uint32_t digit = 0xFF;
        for (; counts[digit] < wanted; --digit) {
            wanted -= counts[digit];
        }
        rank |= digit << shift;
        known_bits |= 0xFFU << shift;
    }
    return {rank, wanted};
}

}  // namespace

void choose_top(std::span<const float> scores, std::span<std::int32_t> chosen) {
    ensure(chosen.size() <= scores.size(), "there are enough scores to choose from");
    Threshold threshold = find_threshold(scores, chosen.size());

    std::size_t filled = 0;
    for (std::int32_t index = 0; filled < chosen.size(); ++index) {
        const std::uint32_t rank = rank_of(scores[index]);
        if (rank == threshold.rank && threshold.ties > 0) {
            --threshold.ties;
            chosen[filled++] = index;
        } else if (rank > threshold.rank) {
            chosen[filled++] = index;
        }
    }
}

}  // namespace halfbyte
