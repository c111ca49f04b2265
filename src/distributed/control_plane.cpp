#include "distributed/control_plane.h"

namespace halfbyte {
namespace {

constexpr std::chrono::milliseconds kAbortPollInterval{50};

}  // namespace

ControlPlane::ControlPlane(int ranks, std::chrono::milliseconds timeout)
    : size_(ranks),
      links_(ranks, abort_flag_),
      heartbeat_(std::in_place, nullptr, timeout, abort_flag_) {}

ControlPlane::ControlPlane(std::unique_ptr<Transport> transport, std::chrono::milliseconds timeout)
    : transport_(std::move(transport)),
      size_(transport_->size()),
      links_(0, abort_flag_),
      heartbeat_(std::in_place, transport_.get(), timeout, abort_flag_) {}

ControlPlane::~ControlPlane() {
    heartbeat_.reset();
    if (transport_ && !abort_flag_.cause()) {
        transport_->close();
    }
}

std::unique_ptr<Communicator> ControlPlane::communicator(int rank, int first) {
    return transport_ ? make_transport_communicator(*transport_, first, abort_flag_)
                      : links_.communicator(rank, first);
}

void ControlPlane::send(Channel channel, int from, int to, std::string message) {
    if (!is_local(to)) {
        const Transport::Transfer transfer =
            transport_->start_send(to, channel, std::as_bytes(std::span(message)));
        abort_flag_.wait_until([&] { return transport_->has_finished(transfer); });
        return;
    }
    const std::lock_guard lock(mutex_);
    Mailbox& mailbox = mailboxes_[{channel, from, to}];
    mailbox.messages.push_back(std::move(message));
    mailbox.filled.notify_one();
}

std::string ControlPlane::receive(Channel channel, int from, int to) {
    std::string message;
    if (!is_local(from)) {
        std::optional<std::size_t> bytes;
        abort_flag_.wait_until(
            [&] { return (bytes = transport_->peek(from, channel)).has_value(); });
        message.resize(*bytes);
        const Transport::Transfer transfer =
            transport_->start_receive(from, channel, std::as_writable_bytes(std::span(message)));
        abort_flag_.wait_until([&] { return transport_->has_finished(transfer); });
        return message;
    }

    std::unique_lock lock(mutex_);
    Mailbox& mailbox = mailboxes_[{channel, from, to}];
    while (mailbox.messages.empty()) {
        abort_flag_.throw_if_raised();
        mailbox.filled.wait_for(lock, kAbortPollInterval);
    }
    message = std::move(mailbox.messages.front());
    mailbox.messages.pop_front();
    return message;
}

std::vector<std::string> ControlPlane::all_gather(int rank, std::string message) {
    send(Channel::setup, rank, 0, std::move(message));

    // The leader collects them and passes all on, so no two ranks ever wait to send to each other.
    std::vector<std::string> messages(size_);
    for (int from = 0; from < size_; ++from) {
        messages[from] = receive(Channel::setup, rank == 0 ? from : 0, rank);
    }
    for (int to = 1; rank == 0 && to < size_; ++to) {
        for (const std::string& each : messages) {
            send(Channel::setup, 0, to, each);
        }
    }
    return messages;
}

}  // namespace halfbyte
