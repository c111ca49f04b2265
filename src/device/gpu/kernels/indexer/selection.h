#pragma once

// The indexer's choice among the keys that have been scored. A block takes a row.
//
// It first finds a bound that the wanted scores reach, and few others: from a sample if the row is
// long, or else from a histogram. One pass keeps those candidates, and the rest is done among them.

#include "device/gpu/kernels/indexer/cutoff.h"
#include "device/gpu/kernels/mailbox.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

inline constexpr int kOwnCandidates = 6;
inline constexpr int kMostCandidates = kOwnCandidates * kSelectingThreads;

struct SelectShared {
    static constexpr int kBlockThreads = kSelectingThreads;

    Histogram histogram;
    WaveSlots waves;
    std::array<int, kMostCandidates> candidates;  // their keys in order, and later their slots
};

class Selector {
public:
    HALFBYTE_DEVICE Selector(const SelectScored& args, int place, int row, SelectShared& shared)
        : shared_(shared),
          pages_(at(args.batch.page_tables,
                    isa::same_in_wave(load<int>(at(args.batch.first_pages, row))))),
          page_size_(args.batch.page_size),
          first_key_(args.batch.first_key),
          row_{at(args.scores, place),
               isa::same_in_wave(load<int>(at(args.batch.positions, row))) + 1 - first_key_},
          selected_(at(args.selected, row)),
          wanted_(args.selected.width),
          gives_positions_(args.gives_positions) {}

    HALFBYTE_DEVICE void run() {
        if (row_.count <= wanted_) {
            for (int key = thread(); key < row_.count; key += kSelectingThreads) {
                store(selected_ + key, slot_of(key));
            }
            return;
        }

        if (row_.count > 2 * kSampled && wanted_ < kMostCandidates) {
            const Score bound = guess_bound();
            if (const int kept = keep_candidates(bound);
                wanted_ <= kept && kept <= kMostCandidates) {
                choose_among_candidates(kept, {.least = bound, .within = kept});
                return;
            }
        }

        Cutoff cutoff = {.within = row_.count};
#pragma unroll 1
        while (cutoff.reaching() > kMostCandidates && !cutoff.is_settled(wanted_)) {
            cutoff = shared_.histogram.refine(cutoff, row_, wanted_);
        }
        if (cutoff.reaching() <= kMostCandidates) {
            choose_among_candidates(keep_candidates(cutoff.least), cutoff);
        } else {
            // Very many are tied, or wanted.
            take_in_order(row_, cutoff, wanted_ - cutoff.above, shared_.waves,
                          [&](int place, int key) { store(selected_ + place, slot_of(key)); });
        }
    }

private:
    static constexpr int kOwnSampled = 16;
    static constexpr int kSampled = kOwnSampled * kSelectingThreads;

    /// Or its position. The page is read either way, so that no branch keeps loads apart.
    HALFBYTE_DEVICE int slot_of(int key) const {
        const Word position = first_key_ + key;
        const Word slot =
            load<Word>(pages_ + position / page_size_) * page_size_ + position % page_size_;
        return static_cast<int>(gives_positions_ ? position : slot);
    }

    /// It aims halfway between too few candidates and too many. A miss only costs time.
    HALFBYTE_DEVICE Score guess_bound() {
        std::array<Words, kOwnSampled / 4> fours = {};
#pragma unroll
        for (int i = 0; i < kOwnSampled / 4; ++i) {
            const std::uint64_t index = i * kSelectingThreads + thread();
            fours[i] = load<Words>(row_.scores + index * (row_.count / 4) / (kSampled / 4) * 4);
        }
        const auto sample = std::bit_cast<HeldScores<kOwnSampled>>(fours);
        const int aim = divide_up((wanted_ + kMostCandidates) / 2 * kSampled, row_.count);
        return shared_.histogram.settle({.within = kSampled}, sample, aim).least;
    }

    /// Returns how many scores reach the bound, even if they do not fit.
    HALFBYTE_DEVICE int keep_candidates(Score bound) {
        return take_in_order(row_, {.least = bound}, kMostCandidates, shared_.waves,
                             [&](int place, int key) { shared_.candidates[place] = key; });
    }

    HALFBYTE_DEVICE void choose_among_candidates(int count, Cutoff cutoff) {
        barrier();
        const int first = thread() * kOwnCandidates;
        HeldScores<kOwnCandidates> held = {};
        if (first < count) {
            std::array<int, kOwnCandidates> slots = {};
#pragma unroll
            for (int i = 0; i < kOwnCandidates; ++i) {
                const bool is_real = first + i < count;
                const int key = shared_.candidates[is_real ? first + i : first];
                const auto score = load<Score>(row_.scores + key);
                held.run[i] = is_real ? score : 0;
                slots[i] = slot_of(key);
            }
#pragma unroll
            for (int i = 0; i < kOwnCandidates; ++i) {
                shared_.candidates[first + i] = slots[i];
            }
        }

        cutoff = shared_.histogram.settle(cutoff, held, wanted_);
        take_in_order(
            held, cutoff, wanted_ - cutoff.above, shared_.waves,
            [&](int place, int index) { store(selected_ + place, shared_.candidates[index]); });
    }

    SelectShared& shared_;
    const int* pages_;
    Word page_size_;
    int first_key_;
    ScoresOfRow row_;
    int* selected_;
    int wanted_;
    bool gives_positions_;
};

HALFBYTE_DEVICE void select_at(const SelectScored& args, int place, SelectShared& shared) {
    const int row = args.dealt.row(args.peers.rank - args.peers.first, place);
    if (row < args.batch.positions.rows) {
        Selector(args, place, row, shared).run();
    }
}

/// Each rank hands the row that it has at this place to all the others.
HALFBYTE_DEVICE void exchange_selections(const SelectScored& all, int place) {
    Mailbox mail(all.peers);
    const SelectScored& args = reread(all);
    const auto row_of = [&](int member) { return args.dealt.row(member, place); };
    const auto own_piece = [&](int member) {
        return at(args.selected, row_of(member)) + 4 * thread();
    };
    const bool has_piece = 4 * thread() < args.selected.width;

    barrier();  // other threads have written this one's piece
    if (has_piece && row_of(mail.own_member()) < args.batch.positions.rows) {
        const auto piece = load<Words>(own_piece(mail.own_member()));
#pragma unroll 1
        for (int member = 0; member < args.peers.count; ++member) {
            store(mail.to(member) + thread(), piece);
        }
    }
    mail.meet();

    constexpr int kAtOnce = 4;
#pragma unroll 1
    for (int first = 0; has_piece && first < args.peers.count; first += kAtOnce) {
        std::array<Words, kAtOnce> pieces = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            pieces[i] = load<Words>(mail.from(lesser(first + i, args.peers.count - 1)) + thread());
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            if (first + i < args.peers.count && row_of(first + i) < args.batch.positions.rows) {
                store(own_piece(first + i), pieces[i]);
            }
        }
    }
}

HALFBYTE_DEVICE void select_keys(const SelectScored& args, SelectShared& shared) {
    shared.histogram.clear();
#pragma unroll 1
    for (int place = block().x; place < args.dealt.places; place += isa::blocks_in_x()) {
        select_at(reread(args), place, shared);
        if (args.peers.count > 1) {
            exchange_selections(args, place);
        }
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
