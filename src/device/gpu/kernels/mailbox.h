#pragma once

#include "device/gpu/kernels/block.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// A block's link to the same block on some other ranks. A block writes its messages straight into
/// their memory, so all links carry data at once, and then meets them. Members count from the first
/// of the peers, and a block also sends to itself.
///
/// Every thread must make one, and call `meet`. The grid has at most `Mailboxes::blocks`, along x.
class Mailbox {
public:
    HALFBYTE_DEVICE explicit Mailbox(const Mailboxes& peers)
        : peers_(peers),
          meetings_(load<Word>(&incoming(lesser(lane(), peers.count - 1))->meetings)),
          odd_(static_cast<Word>(isa::ballot(meetings_ % 2 == 1))) {}

    HALFBYTE_DEVICE int own_member() const { return peers_.rank - peers_.first; }

    /// What is written here arrives with the next meeting.
    HALFBYTE_DEVICE Words* to(int member) const {
        return outgoing(member)->messages[~odd_ >> member & 1].data();
    }

    /// What arrived with the last one. It stays until the next.
    HALFBYTE_DEVICE const Words* from(int member) const {
        return incoming(member)->messages[odd_ >> member & 1].data();
    }

    HALFBYTE_DEVICE void meet() {
        const int count = reread(peers_).count;
        ++meetings_;
        odd_ = ~odd_;
        isa::finish_stores();
        barrier();
        if (const int member = thread(); member < count) {
            store(&incoming(member)->meetings, meetings_);
            isa::send_signal(&outgoing(member)->signal, meetings_);
        }
        isa::sync_wave();  // every signal is out before any lane waits
        if (const int member = thread(); member < count) {
            isa::wait_for_signal(&incoming(member)->signal, meetings_, peers_.deadline_seconds);
        }
        barrier();
    }

private:
    HALFBYTE_DEVICE MailSlot* slot(int receiver, int sender) const {
        const Mailboxes& peers = reread(peers_);
        return peers.slots[receiver] + (sender * peers.blocks + block().x);
    }

    HALFBYTE_DEVICE MailSlot* outgoing(int member) const {
        return slot(peers_.first + member, peers_.rank);
    }

    HALFBYTE_DEVICE MailSlot* incoming(int member) const {
        return slot(peers_.rank, peers_.first + member);
    }

    const Mailboxes& peers_;
    Word meetings_;  // with the member that has the lane's number
    Word odd_;       // a bit for each member
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
