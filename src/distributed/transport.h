#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace halfbyte {

/// What a message between ranks is for. In MPI, it is the tag.
enum class Channel { setup, plans, outputs, tensors, heartbeats };

/// Messages between processes, which is all that the MPI module offers. Those from one process to
/// another on the same channel arrive in order. No call waits; any thread may make one; a failure
/// throws std::runtime_error.
class Transport {
public:
    enum class Transfer : std::uintptr_t {};

    virtual ~Transport() = default;

    virtual int rank() const = 0;
    virtual int size() const = 0;

    /// The bytes must stay in place until the transfer has finished.
    virtual Transfer start_send(int to, Channel channel, std::span<const std::byte> bytes) = 0;
    virtual Transfer start_receive(int from, Channel channel, std::span<std::byte> bytes) = 0;

    /// Once it has said yes, the transfer is gone.
    virtual bool has_finished(Transfer transfer) = 0;

    /// The size of the next message, if one has arrived.
    virtual std::optional<std::size_t> peek(int from, Channel channel) = 0;

    /// Tells the launcher that this process ends as planned, and waits for the others to.
    virtual void close() = 0;
};

}  // namespace halfbyte

extern "C" halfbyte::Transport* halfbyte_open_transport();
