#pragma once

// What the blocks that finish a row tell one another, one on each rank. Every thread must make each
// call. A rank that is alone has no mailbox.

#include "device/gpu/kernels/mailbox.h"
#include "device/gpu/kernels/sampling/summary.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::sampling {

/// Of a value that is the same in a whole block. Every rank gets the same bits.
template <class Value, class Combine>
HALFBYTE_DEVICE Value reduce_ranks(const Mailboxes& peers, Value own, const Combine& combine) {
    if (peers.count == 1) {
        return own;
    }
    Mailbox mail(peers);
    if (thread() < peers.count) {
        store_whole(mail.to(thread()), own);
    }
    mail.meet();
    const int member = lane() % kMostDirectRanks;
    const Value theirs = member < peers.count ? load_whole<Value>(mail.from(member)) : Value{};
    return reduce_lanes<kMostDirectRanks>(theirs, combine);
}

/// Each of the first `senders` threads gets `use(words)` with what the same thread has on each of
/// the other ranks, and perhaps with zeros.
template <class Use>
HALFBYTE_DEVICE void for_other_ranks(const Mailboxes& peers, Words own, int senders,
                                     const Use& use) {
    if (peers.count == 1) {
        return;
    }
    Mailbox mail(peers);
    for (int member = 0; thread() < senders && member < peers.count; ++member) {
        store(mail.to(member) + thread(), member == mail.own_member() ? Words{} : own);
    }
    mail.meet();

    constexpr int kAtOnce = 4;
    for (int first = 0; thread() < senders && first < peers.count; first += kAtOnce) {
        std::array<Words, kAtOnce> theirs = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            const int member = first + i < peers.count ? first + i : mail.own_member();
            theirs[i] = load<Words>(mail.from(member) + thread());
        }
#pragma unroll
        for (const Words& words : theirs) {
            use(words);
        }
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::sampling
