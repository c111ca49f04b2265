#include "device/gpu/peer_communicator.h"

#include <algorithm>
#include <vector>

namespace halfbyte::gpu {
namespace {

constexpr int kSignalWords = 2 * kMaxGroupSize;

class PeerCommunicator final : public Communicator {
public:
    PeerCommunicator(Device& device, Communicator& threads, int rank, int ranks,
                     double deadline_seconds)
        : device_(device),
          threads_(threads),
          all_{.rank = rank, .deadline_seconds = deadline_seconds} {
        for (int peer = 0; peer < ranks; ++peer) {
            if (peer != rank) {
                device.driver().reach(device.info().ordinal - rank + peer);
            }
        }
        const std::vector signals = share(kSignalWords * sizeof(Word), ranks);
        for (int peer = 0; peer < ranks; ++peer) {
            all_.signals[peer] = reinterpret_cast<Word*>(signals[peer].memory);
        }
        if (ranks <= kMostDirectRanks) {
            open_mailboxes(ranks);
        }
    }

    bool is_direct(std::size_t bytes) const override {
        return is_direct_ && bytes <= kMessageBytes;
    }

    void exchange(std::span<const Floats> outgoing, std::span<Floats> incoming,
                  FunctionRef<void()> use) override {
        PeerBarrier barrier = all_;
        for (int peer = 0; peer < std::ssize(outgoing); ++peer) {
            if (peer != barrier.rank && outgoing[peer].rows == 0 && incoming[peer].rows == 0) {
                barrier.signals[peer] = nullptr;
            }
        }

        threads_.exchange(outgoing, incoming, [&] {
            device_.launch(Kernel::peer_barrier, {}, barrier);
            use();
            // Later ops may write over what was handed out.
            device_.launch(Kernel::peer_barrier, {}, barrier);
        });
    }

private:
    /// New memory of every rank, where a running kernel sees what the others write.
    std::vector<Floats> share(std::size_t bytes, int ranks) {
        auto* memory = reinterpret_cast<DeviceMemory*>(device_.driver().allocate_signals(bytes));
        const std::vector<Floats> own(ranks, {.memory = memory, .rows = 1, .width = 1});
        std::vector<Floats> theirs = own;
        threads_.exchange(own, theirs, [] {});
        return theirs;
    }

    void open_mailboxes(int ranks) {
        // Ranks must agree on their grids, even if their devices differ.
        const std::vector<Floats> own(ranks, {.offset = device_.info().compute_units, .rows = 1});
        std::vector<Floats> units = own;
        threads_.exchange(own, units, [] {});
        const auto blocks = static_cast<int>(std::ranges::min(units, {}, &Floats::offset).offset);

        Mailboxes all = {
            .blocks = blocks, .rank = all_.rank, .deadline_seconds = all_.deadline_seconds};
        const std::vector slots = share(sizeof(MailSlot) * ranks * blocks, ranks);
        for (int peer = 0; peer < ranks; ++peer) {
            all.slots.at(peer) = reinterpret_cast<MailSlot*>(slots[peer].memory);
        }
        device_.keep_mailboxes(all);
        is_direct_ = true;
    }

    Device& device_;
    Communicator& threads_;
    PeerBarrier all_;
    bool is_direct_ = false;
};

}  // namespace

std::unique_ptr<Communicator> make_peer_communicator(Device& device, Communicator& threads,
                                                     int rank, int ranks, double deadline_seconds) {
    return std::make_unique<PeerCommunicator>(device, threads, rank, ranks, deadline_seconds);
}

void open_lone_mailboxes(Device& device, int ranks) {
    Mailboxes all = {.blocks = device.info().compute_units, .deadline_seconds = 1};
    auto* own = reinterpret_cast<MailSlot*>(
        device.driver().allocate_signals(sizeof(MailSlot) * ranks * all.blocks));
    for (int peer = 0; peer < ranks; ++peer) {
        all.slots.at(peer) = own + peer * all.blocks;
    }
    device.keep_mailboxes(all);
}

}  // namespace halfbyte::gpu
