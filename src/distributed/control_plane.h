#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "distributed/communicators.h"
#include "distributed/heartbeat.h"
#include "distributed/transport.h"

namespace halfbyte {

/// All the ranks of a server, as one process sees them: threads of its own, or one in each process
/// of a launch. Rank 0's process is the leader. Thread-safe.
///
/// A call that waits throws Error once the abort flag is raised.
class ControlPlane {
public:
    /// `timeout` is how long a rank may be silent or stuck.
    ControlPlane(int ranks, std::chrono::milliseconds timeout);
    ControlPlane(std::unique_ptr<Transport> transport, std::chrono::milliseconds timeout);
    ~ControlPlane();

    int size() const { return size_; }
    bool spans_processes() const { return transport_ != nullptr; }
    bool is_local(int rank) const { return !transport_ || rank == transport_->rank(); }

    AbortFlag& abort_flag() { return abort_flag_; }
    Heartbeat& heartbeat() { return *heartbeat_; }

    /// For `rank`, in the group that starts at rank `first`.
    std::unique_ptr<Communicator> communicator(int rank, int first);

    /// One thread at a time may receive from a rank on a channel.
    void send(Channel channel, int from, int to, std::string message);
    std::string receive(Channel channel, int from, int to);

    /// Every rank calls it, and gets every rank's message.
    std::vector<std::string> all_gather(int rank, std::string message);

private:
    struct Mailbox {
        std::deque<std::string> messages;
        std::condition_variable filled;
    };

    std::unique_ptr<Transport> transport_;
    int size_;
    AbortFlag abort_flag_;
    ThreadLinks links_;
    std::optional<Heartbeat> heartbeat_;

    std::mutex mutex_;
    std::map<std::tuple<Channel, int, int>, Mailbox> mailboxes_;
};

}  // namespace halfbyte
