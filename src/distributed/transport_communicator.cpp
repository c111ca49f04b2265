#include <array>
#include <vector>

#include "distributed/communicators.h"

namespace halfbyte {
namespace {

std::span<float> values_of(const Floats& tensor) {
    return {reinterpret_cast<float*>(tensor.memory) + tensor.offset,
            static_cast<std::size_t>(tensor.rows) * tensor.width};
}

class TransportCommunicator final : public Communicator {
public:
    TransportCommunicator(Transport& transport, int first, const AbortFlag& abort_flag)
        : transport_(transport), first_(first), abort_flag_(abort_flag) {}

    void exchange(std::span<const Floats> outgoing, std::span<Floats> incoming,
                  FunctionRef<void()> use) override {
        transfers_.clear();
        for (int member = 0; member < std::ssize(incoming); ++member) {
            const int peer = first_ + member;
            if (peer != transport_.rank() && incoming[member].rows > 0) {
                const auto room = std::as_writable_bytes(make_room(member, incoming[member]));
                transfers_.push_back(transport_.start_receive(peer, Channel::tensors, room));
            }
            if (peer != transport_.rank() && outgoing[member].rows > 0) {
                const auto bytes = std::as_bytes(values_of(outgoing[member]));
                transfers_.push_back(transport_.start_send(peer, Channel::tensors, bytes));
            }
        }
        // Sends too: some transports move data only while they are asked how far they are.
        for (const Transport::Transfer transfer : transfers_) {
            abort_flag_.wait_until([&] { return transport_.has_finished(transfer); });
        }
        use();
    }

private:
    std::span<float> make_room(int member, Floats& tensor) {
        std::vector<float>& room = rooms_[member];
        room.resize(std::max(room.size(), static_cast<std::size_t>(tensor.rows) * tensor.width));
        tensor.memory = reinterpret_cast<DeviceMemory*>(room.data());
        tensor.offset = 0;
        return values_of(tensor);
    }

    Transport& transport_;
    int first_;
    const AbortFlag& abort_flag_;
    std::array<std::vector<float>, kMaxGroupSize> rooms_;
    std::vector<Transport::Transfer> transfers_;
};

}  // namespace

std::unique_ptr<Communicator> make_transport_communicator(Transport& transport, int first,
                                                          const AbortFlag& abort_flag) {
    return std::make_unique<TransportCommunicator>(transport, first, abort_flag);
}

}  // namespace halfbyte
