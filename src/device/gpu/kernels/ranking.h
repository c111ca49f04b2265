#pragma once

// Passes of a block over a long row of scores.

#include "device/gpu/kernels/standing.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// Loads that a thread has in flight. A pass by one block is as slow as their latency.
inline constexpr int kBatch = 16;

/// Value i is at `first` + i * `stride`. Those past the end repeat the row's last.
HALFBYTE_DEVICE std::array<float, kBatch> load_batch(const float* row, int count, int first,
                                                     int stride) {
    std::array<float, kBatch> values = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
        values[i] = load<float>(row + lesser(first + i * stride, count - 1));
    }
    return values;
}

/// Calls `visit(value, index)` for every `kThreads`-th value from the thread's own, in order. The
/// whole block calls `after_batch` now and then, and at the end.
template <class Visit, class AfterBatch>
HALFBYTE_DEVICE void pass_over(const float* row, int count, const Visit& visit,
                               const AfterBatch& after_batch) {
    auto next = load_batch(row, count, thread(), kThreads);
    for (int first = thread(); first - thread() < count; first += kBatch * kThreads) {
        const auto values = next;
        next = load_batch(row, count, first + kBatch * kThreads, kThreads);
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
            if (first + i * kThreads < count) {
                visit(values[i], first + i * kThreads);
            }
        }
        after_batch();
    }
}

template <class Visit>
HALFBYTE_DEVICE void pass_over(const float* row, int count, const Visit& visit) {
    pass_over(row, count, visit, [] {});
}

struct TopShared {
    static constexpr int kDigitBits = 11;
    static constexpr int kMostKept = 2048;

    WaveSlots waves;
    std::array<int, 1 << kDigitBits> counts;
    std::array<Standing, kMostKept> kept;
    int kept_count;

    // Of the digit that holds the cutoff.
    int digit;
    int wanted;
    int sharing;
};

/// Finds the digit whose count takes the total, from the top, to `wanted`.
HALFBYTE_DEVICE void find_digit(int wanted, TopShared& shared) {
    constexpr int kOwn = (1 << TopShared::kDigitBits) / kThreads;
    const int highest = (kThreads - thread()) * kOwn - 1;
    std::array<int, kOwn> counts = {};
    int total = 0;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
        counts[i] = shared.counts[highest - i];
        total += counts[i];
    }
    int above = scan_block(total, shared.waves).before;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
        if (above < wanted && wanted <= above + counts[i]) {
            shared.digit = highest - i;
            shared.wanted = wanted == above + counts[i] ? 0 : wanted - above;
            shared.sharing = counts[i];
        }
        above += counts[i];
    }
    barrier();
}

/// The standing that exactly `wanted` of the scores reach, found a digit at a time. Once few scores
/// share the digits so far, those are kept in shared memory.
HALFBYTE_DEVICE Standing find_cutoff(const float* scores, int count, int wanted,
                                     TopShared& shared) {
    Standing cutoff = 0;
    int sharing = count;
    int kept = 0;
    for (int known = 0; known < 64 && wanted > 0; known += TopShared::kDigitBits) {
        const int bits = lesser<int>(TopShared::kDigitBits, 64 - known);
        const int shift = 64 - known - bits;
        for (int digit = thread(); digit < std::ssize(shared.counts); digit += kThreads) {
            shared.counts[digit] = 0;
        }
        if (thread() == 0) {
            shared.kept_count = 0;
        }
        barrier();

        const bool keeps = kept == 0 && sharing <= TopShared::kMostKept;
        const auto count_digit = [&](Standing standing) {
            if (const Standing rest = (standing ^ cutoff) >> shift; rest >> bits == 0) {
                isa::count_up(&shared.counts[rest], 1);
                if (keeps) {
                    shared.kept[isa::count_up(&shared.kept_count, 1)] = standing;
                }
            }
        };
        if (kept == 0) {
            pass_over(scores, count,
                      [&](float score, int i) { count_digit(standing_of(score, i)); });
        }
        for (int i = thread(); i < kept; i += kThreads) {
            count_digit(shared.kept[i]);
        }
        barrier();

        kept = keeps ? sharing : kept;
        find_digit(wanted, shared);
        cutoff |= static_cast<Standing>(shared.digit) << shift;
        wanted = shared.wanted;
        sharing = shared.sharing;
    }
    return cutoff;
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
