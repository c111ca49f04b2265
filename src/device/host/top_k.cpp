#include "device/host/top_k.h"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "base/error.h"

namespace halfbyte {
namespace {

constexpr int kBucketBits = 12;
constexpr std::size_t kLeastForBuckets = 1024;

/// An integer that orders as the float does. Unlike floats these stay ordered if one is a NaN.
std::uint32_t rank_of(float score) {
    const auto bits = std::bit_cast<std::int32_t>(score + 0.0F);  // the sum turns -0 into 0
    return bits ^ ((bits >> 31) | 0x80000000);
}

std::uint32_t bucket_of(float score) {
    return rank_of(score) >> (32 - kBucketBits);
}

/// Finds the bucket of the lowest score that is chosen, and counts off those in higher ones.
std::uint32_t find_last_bucket(std::span<const float> scores, std::size_t& wanted) {
    std::array<std::uint32_t, 1 << kBucketBits> counts{};
    for (const float score : scores) {
        ++counts[bucket_of(score)];
    }
    std::uint32_t bucket = counts.size() - 1;
    for (; counts[bucket] < wanted; --bucket) {
        wanted -= counts[bucket];
    }
    return bucket;
}

struct Threshold {
    std::uint32_t rank = 0;
    std::size_t ties = 0;  // how many scores of exactly that rank are chosen
};

Threshold find_threshold(std::span<const float> scores, std::size_t wanted) {
    const bool all = scores.size() < kLeastForBuckets;
    const std::uint32_t bucket = all ? 0 : find_last_bucket(scores, wanted);

    thread_local std::vector<std::uint32_t> ranks;
    ranks.resize(std::max(ranks.size(), scores.size()));
    auto end = ranks.begin();
    for (const float score : scores) {
        *end = rank_of(score);
        end += all || bucket_of(score) == bucket ? 1 : 0;
    }

    const auto last = ranks.begin() + static_cast<std::ptrdiff_t>(wanted - 1);
    std::nth_element(ranks.begin(), last, end, std::greater{});
    return {*last, static_cast<std::size_t>(std::count(ranks.begin(), last + 1, *last))};
}

}  // namespace

void choose_top(std::span<const float> scores, std::span<std::int32_t> chosen) {
    ensure(chosen.size() <= scores.size(), "there are enough scores to choose from");
    if (chosen.empty()) {
        return;
    }
    Threshold threshold = find_threshold(scores, chosen.size());

    // Without a branch on the comparison, which no CPU could predict.
    std::size_t filled = 0;
    for (std::int32_t index = 0; filled < chosen.size(); ++index) {
        const std::uint32_t rank = rank_of(scores[index]);
        chosen[filled] = index;
        filled += rank > threshold.rank ? 1 : 0;
        if (rank == threshold.rank && threshold.ties > 0) [[unlikely]] {
            --threshold.ties;
            ++filled;
        }
    }
}

}  // namespace halfbyte
