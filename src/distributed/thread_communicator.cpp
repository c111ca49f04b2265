#include "distributed/communicators.h"

namespace halfbyte {

class ThreadLinks::ThreadCommunicator final : public Communicator {
public:
    ThreadCommunicator(ThreadLinks& links, int rank, int first)
        : links_(links), rank_(rank), first_(first) {}

    void exchange(std::span<const Floats> outgoing, std::span<Floats> incoming,
                  FunctionRef<void()> use) override {
        for_each_peer(outgoing, [&](int peer, const Floats& tensor) {
            Link& link = links_.link(rank_, peer);
            link.tensor = tensor;
            link.full.store(true, std::memory_order_release);
        });
        for_each_peer(incoming, [&](int peer, Floats& tensor) {
            const Link& link = links_.link(peer, rank_);
            links_.abort_flag_.wait_until(
                [&] { return link.full.load(std::memory_order_acquire); });
            ensure(link.tensor.rows == tensor.rows && link.tensor.width == tensor.width,
                   "ranks agree on what they exchange");
            tensor = link.tensor;
        });

        use();

        for_each_peer(incoming, [&](int peer, const Floats& /*tensor*/) {
            links_.link(peer, rank_).full.store(false, std::memory_order_release);
        });
        // The next op may write over what was handed out.
        for_each_peer(outgoing, [&](int peer, const Floats& /*tensor*/) {
            const Link& link = links_.link(rank_, peer);
            links_.abort_flag_.wait_until(
                [&] { return !link.full.load(std::memory_order_acquire); });
        });
    }

private:
    template <class Tensors, class Visit>
    void for_each_peer(const Tensors& tensors, const Visit& visit) const {
        for (int member = 0; member < std::ssize(tensors); ++member) {
            if (first_ + member != rank_ && tensors[member].rows > 0) {
                visit(first_ + member, tensors[member]);
            }
        }
    }

    ThreadLinks& links_;
    int rank_;
    int first_;
};

ThreadLinks::ThreadLinks(int ranks, const AbortFlag& abort_flag)
    : ranks_(ranks), abort_flag_(abort_flag), links_(static_cast<std::size_t>(ranks) * ranks) {}

std::unique_ptr<Communicator> ThreadLinks::communicator(int rank, int first) {
    return std::make_unique<ThreadCommunicator>(*this, rank, first);
}

}  // namespace halfbyte
