#pragma once

// Radix selection by one block.
//
// Scores come from a source, whose `for_each_run(visit)` has the whole block call `visit(run,
// first)` once or more. A run is a thread's neighbouring scores from index `first`, and runs rise
// with the thread and the call. Zero stands for no score.

#include "device/gpu/arguments/indexer.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

inline constexpr int kSelectingThreads = kMostThreads;

/// A row in global memory. Its room is aligned to 16 bytes, and so is its end.
struct ScoresOfRow {
    static constexpr int kRun = 2 * kPiecesInFlight;
    static constexpr int kTurn = kRun * kSelectingThreads;
    using Run = std::array<Score, kRun>;

    template <class Visit>
    HALFBYTE_DEVICE void for_each_run(const Visit& visit) const {
        Run next = load_run(thread() * kRun);
#pragma unroll 1
        for (int turn = 0; turn < count; turn += kTurn) {
            const int first = turn + thread() * kRun;
            Run run = next;
            next = load_run(first + kTurn);
            if (turn + kTurn > count) {
#pragma unroll
                for (int i = 0; i < kRun; ++i) {
                    run[i] = i < count - first ? run[i] : 0;
                }
            }
            visit(run, first);
        }
    }

    HALFBYTE_DEVICE Run load_run(int first) const {
        const Score* from = scores + static_cast<Word>(lesser(first, (count - 1) & -kRun));
        std::array<Words, kRun / 4> fours = {};
#pragma unroll
        for (int i = 0; i < kRun / 4; ++i) {
            fours[i] = load<Words>(from + 4 * i);
        }
        return std::bit_cast<Run>(fours);
    }

    const Score* scores;
    int count;
};

/// One run in each thread's registers.
template <int kRun>
struct HeldScores {
    template <class Visit>
    HALFBYTE_DEVICE void for_each_run(const Visit& visit) const {
        visit(run, thread() * kRun);
    }

    std::array<Score, kRun> run;
};

/// A range of scores that holds the last of those wanted.
struct Cutoff {
    Score least = 1;
    Score most = ~Score{0};
    int above = 0;
    int within = 0;

    HALFBYTE_DEVICE int reaching() const { return above + within; }

    /// Either all within it are wanted, or they are equal.
    HALFBYTE_DEVICE bool is_settled(int wanted) const {
        return reaching() == wanted || least == most;
    }
};

/// Shared memory. It must be cleared once, and is then left so.
class Histogram {
public:
    HALFBYTE_DEVICE void clear() {
        counts_[thread()] = {};
        barrier();
    }

    /// Cuts the range into bins, and returns the one that holds the last score wanted.
    template <class Source>
    HALFBYTE_DEVICE Cutoff refine(const Cutoff& range, const Source& source, int wanted) {
        const Word span = range.most - range.least;
        const int shift = greater(32 - __builtin_clz(span) - kBinBits, 0);
        source.for_each_run([&](const auto& run, int /*first*/) {
#pragma unroll
            for (const Score score : run) {
                if (const Word offset = score - range.least; offset <= span) {
                    const Word bin = offset >> shift;
                    isa::count_up(&counts_[bin / kOwnBins].bins[bin % kOwnBins], 1);
                }
            }
        });
        barrier();

        const Bin found = find_bin(range.above, wanted);
        const Word skipped = static_cast<Word>(found.index) << shift;
        const Score least = range.least + skipped;
        return {least, least + lesser(span - skipped, (Word{1} << shift) - 1), found.above,
                found.count};
    }

    template <class Source>
    HALFBYTE_DEVICE Cutoff settle(Cutoff range, const Source& source, int wanted) {
#pragma unroll 1
        while (!range.is_settled(wanted)) {
            range = refine(range, source, wanted);
        }
        return range;
    }

private:
    static constexpr int kBinBits = 12;
    static constexpr int kOwnBins = (1 << kBinBits) / kSelectingThreads;

    struct alignas(Words) Counts {
        std::array<int, kOwnBins> bins;
    };

    struct Bin {
        int index;
        int above;
        int count;
    };

    /// The first thread takes the highest bins. Even with too few scores, one bin is found.
    HALFBYTE_DEVICE Bin find_bin(int above, int wanted) {
        const int own = kSelectingThreads - 1 - thread();
        const Counts counts = counts_[own];
        counts_[own] = {};
        int total = 0;
#pragma unroll
        for (const int count : counts.bins) {
            total += count;
        }

        above += scan_block(total, waves_).before;
#pragma unroll
        for (int i = kOwnBins - 1; i >= 0; --i) {
            const int index = own * kOwnBins + i;
            if (above < wanted && (wanted <= above + counts.bins[i] || index == 0)) {
                found_ = {index, above, counts.bins[i]};
            }
            above += counts.bins[i];
        }
        barrier();
        return {isa::same_in_wave(found_.index), isa::same_in_wave(found_.above),
                isa::same_in_wave(found_.count)};
    }

    std::array<Counts, kSelectingThreads> counts_;
    WaveSlots waves_;
    Bin found_;
};

/// A bit for each score that is above `bound`.
template <std::size_t kRun>
HALFBYTE_DEVICE Word scores_above(const std::array<Score, kRun>& run, Score bound) {
    Word bits = 0;
#pragma unroll
    for (std::size_t i = kRun; i > 0; --i) {
        bits = 2 * bits + (run[i - 1] > bound ? 1 : 0);
    }
    return bits;
}

/// Calls `take(place, index)` for the scores above a range, and for the first `most_within` of
/// those within it. Places rise with the indices. Returns how many lie within.
template <class Source, class Take>
HALFBYTE_DEVICE int take_in_order(const Source& source, const Cutoff& range, int most_within,
                                  WaveSlots& shared, const Take& take) {
    int all_above = 0;
    int all_within = 0;
    source.for_each_run([&](const auto& run, int first) {
        const Word high = scores_above(run, range.most);
        Word reaching = scores_above(run, range.least - 1);

        // Both counts fit in one scan.
        const Prefix counts = scan_block(
            __builtin_popcount(high) << 16 | __builtin_popcount(reaching & ~high), shared);
        int above = all_above + (counts.before >> 16);
        int within = all_within + (counts.before & 0xFFFF);
        all_above += counts.total >> 16;
        all_within += counts.total & 0xFFFF;

        for (; reaching != 0; reaching &= reaching - 1) {
            const int index = __builtin_ctz(reaching);
            const bool is_above = (high >> index & 1) != 0;
            if (is_above || within < most_within) {
                take(above + lesser(within, most_within), first + index);
            }
            above += is_above ? 1 : 0;
            within += is_above ? 0 : 1;
        }
    });
    return isa::same_in_wave(all_within);
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
