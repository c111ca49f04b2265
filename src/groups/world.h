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

#include "groups/channel.h"
#include "groups/pulse.h"
#include "groups/thread_group.h"

namespace halfbyte {

/// All the ranks of a server, as one process sees them: threads of its own, or one in each process
/// of a launch. Rank 0's process is the leader. Thread-safe.
///
/// A call that waits throws Error once the alarm is raised.
class World {
public:
    /// `timeout` is how long a rank may be silent or stuck.
    World(int ranks, std::chrono::milliseconds timeout);
    World(std::unique_ptr<Wire> wire, std::chrono::milliseconds timeout);
    ~World();

    int size() const { return size_; }
    bool spans_processes() const { return wire_ != nullptr; }
    bool is_local(int rank) const { return !wire_ || rank == wire_->rank(); }

    Alarm& alarm() { return alarm_; }
    Pulse& pulse() { return *pulse_; }

    /// The link of `rank` to the ranks from `first`.
    std::unique_ptr<Group> group(int rank, int first);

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

    std::unique_ptr<Wire> wire_;
    int size_;
    Alarm alarm_;
    ThreadLinks links_;
    std::optional<Pulse> pulse_;

    std::mutex mutex_;
    std::map<std::tuple<Channel, int, int>, Mailbox> mailboxes_;
};

}  // namespace halfbyte
