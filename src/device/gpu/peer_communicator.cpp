#include "device/gpu/peer_communicator.h"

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
        std::byte* signals = device.driver().allocate_signals(kSignalWords * sizeof(Word));
        const std::vector<Floats> own(
            ranks,
            {.memory = reinterpret_cast<DeviceMemory*>(signals), .rows = 1, .width = kSignalWords});
        std::vector<Floats> theirs = own;
        threads.exchange(own, theirs, [] {});
        for (int peer = 0; peer < ranks; ++peer) {
            all_.signals[peer] = reinterpret_cast<Word*>(theirs[peer].memory);
        }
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
    Device& device_;
    Communicator& threads_;
    PeerBarrier all_;
};

}  // namespace

std::unique_ptr<Communicator> make_peer_communicator(Device& device, Communicator& threads,
                                                     int rank, int ranks, double deadline_seconds) {
    return std::make_unique<PeerCommunicator>(device, threads, rank, ranks, deadline_seconds);
}

PeerBarrier make_lone_barrier(Device& device, int ranks) {
    auto* own =
        reinterpret_cast<Word*>(device.driver().allocate_signals(kSignalWords * sizeof(Word)));
    PeerBarrier barrier = {.rank = 0, .deadline_seconds = 1};
    for (int peer = 0; peer < ranks; ++peer) {
        barrier.signals[peer] = own + peer;
    }
    return barrier;
}

}  // namespace halfbyte::gpu
