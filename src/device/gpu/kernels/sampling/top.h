#pragma once

// The best tokens of all ranks, for top-k and for the top log-probabilities.

#include "device/gpu/kernels/sampling/chunks.h"
#include "device/gpu/kernels/sampling/ranks.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::sampling {

inline constexpr int kOwnBins = sizeof(Words) / sizeof(int);

/// The standings from `low` to `high`, in equal bins that count from the top.
struct Window {
    HALFBYTE_DEVICE int bin_bits() const {
        const int bits = 64 - std::countl_zero(high - low);
        return greater(bits - std::countr_zero<Word>(isa::threads() * kOwnBins), 0);
    }

    HALFBYTE_DEVICE Window bin(int index) const {
        const Standing width = Standing{1} << bin_bits();
        const Standing top = high - index * width;
        return {top - lesser(width - 1, top - low), top};
    }

    Standing low;
    Standing high;
};

/// The thread's bins of a histogram of all ranks' tokens.
HALFBYTE_DEVICE Words count_tokens(const SampleRows& args, const Logits& logits, Window window,
                                   Shared& shared) {
    auto& own_bins = reinterpret_cast<Words&>(shared.counts[thread() * kOwnBins]);
    own_bins = Words{};
    barrier();
    const int bin_bits = window.bin_bits();
    for_tokens_from(args, logits, window.low, [&](float /*logit*/, Standing standing) {
        if (standing <= window.high) {
            isa::count_up(&shared.counts[(window.high - standing) >> bin_bits], 1);
        }
    });
    barrier();

    Words counts = own_bins;
    for_other_ranks(args.peers, counts, isa::threads(), [&](Words theirs) { counts += theirs; });
    return counts;
}

/// A standing that exactly `wanted` tokens reach, or all if there are fewer.
HALFBYTE_DEVICE Standing find_cutoff(const SampleRows& args, const Logits& logits, int wanted,
                                     Shared& shared) {
    struct Found {
        int bin;
        int wanted;  // of its tokens; zero if all are
    };

    // The first window goes down to a quarter of a positive largest logit. That leaves out most
    // tokens, and its bins are so narrow that one histogram is often enough.
    const Standing best = standing_of(logits.largest, 0);
    Window window = {best - lesser((Standing{1} << 56) - 1, best - kLowestStanding), best};
    while (in_all_lanes(wanted > 0)) {
        const Words counts = count_tokens(args, logits, window, shared);
        const Word own_total = counts[0] + counts[1] + counts[2] + counts[3];
        auto [above, total] = scan_block(static_cast<int>(own_total), shared.waves);
        if (in_all_lanes(total < wanted)) {
            wanted = window.low == kLowestStanding ? 0 : wanted - total;
            window = {kLowestStanding, window.low - 1};
            continue;
        }

#pragma unroll
        for (int i = 0; i < kOwnBins; ++i) {
            const auto count = static_cast<int>(counts[i]);
            if (above < wanted && wanted <= above + count) {
                shared.waves.of<Found>(0) = {thread() * kOwnBins + i,
                                             wanted == above + count ? 0 : wanted - above};
            }
            above += count;
        }
        barrier();
        const Found found = shared.waves.of<Found>(0);
        barrier();
        window = window.bin(found.bin);
        wanted = found.wanted;
    }
    return window.low;
}

/// Writes the best `count` tokens, best first.
HALFBYTE_DEVICE void list_top(const SampleRows& args, const Logits& logits, int count,
                              float log_total, TokenLogprob* top, Shared& shared) {
    if (thread() == 0) {
        shared.top_count = 0;
    }
    const Standing cutoff = find_cutoff(args, logits, count, shared);
    const auto keep = [&](Standing standing) {
        shared.top[isa::count_up(&shared.top_count, 1)] = standing;
    };
    const auto own_entry = [&] { return thread() < shared.top_count ? shared.top[thread()] : 0; };

    for_tokens_from(args, logits, cutoff, [&](float /*logit*/, Standing own) { keep(own); });
    barrier();
    using Message = std::array<Standing, 2>;
    for_other_ranks(args.peers, std::bit_cast<Words>(Message{own_entry()}), count, [&](Words some) {
        if (const Standing theirs = std::bit_cast<Message>(some)[0]; theirs != 0) {
            keep(theirs);
        }
    });
    barrier();

    if (const Standing own = own_entry(); own != 0) {
        int place = 0;
        for (int other = 0; other < shared.top_count; ++other) {
            place += shared.top[other] > own ? 1 : 0;
        }
        top[place] = {index_of(own), logit_of(own) - log_total};
    } else if (thread() < count) {
        top[thread()] = {0, -kInfinity};
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::sampling
