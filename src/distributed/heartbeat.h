#pragma once

#include <chrono>
#include <ctime>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "distributed/abort_flag.h"
#include "distributed/transport.h"

namespace halfbyte {

/// Raises the abort flag when a rank is dead or stuck, and tells the other processes the cause.
///
/// A rank is dead if its process has stopped sending heartbeats. It is stuck if it is inside a step
/// and uses no CPU time; one that computes or waits for a peer does, however long that takes.
class Heartbeat {
public:
    /// `transport` is null if all ranks are in this process.
    Heartbeat(Transport* transport, std::chrono::milliseconds timeout, AbortFlag& abort_flag);

    /// Marks the calling thread as inside a step of this rank. A GPU's driver may put it to sleep
    /// while the GPU works, so `longest_wait` is added to the timeout.
    class Step {
    public:
        Step(Heartbeat& heartbeat, int rank, std::chrono::milliseconds longest_wait);
        Step(const Step&) = delete;
        Step& operator=(const Step&) = delete;
        ~Step();

    private:
        Heartbeat& heartbeat_;
        int rank_;
    };

    /// Takes even a short silence for a death. A launcher that has lost a process signals the
    /// others, and kills them soon after.
    void check_now();

private:
    // Time is counted in beats, so that a pause of the whole machine blames nobody.

    struct Stepping {
        clockid_t clock = 0;
        std::chrono::nanoseconds used{};
        int idle_beats = 0;
        int most_idle_beats = 0;
    };

    struct Peer {
        int silent_beats = 0;
        std::string sent;  // empty, or the cause of an abort
        std::optional<Transport::Transfer> sending;
        std::string received;
        std::optional<Transport::Transfer> receiving;
    };

    void beat_until(const std::stop_token& stop);
    void watch(int rank, Stepping& stepping);
    void send_heartbeat(int rank, Peer& peer);
    bool receive_heartbeat(int rank, Peer& peer);
    void check_silence(int most_beats);

    Transport* transport_;
    int most_beats_;
    AbortFlag& abort_flag_;

    std::mutex mutex_;
    std::map<int, Stepping> stepping_;
    std::map<int, Peer> peers_;  // the leader has all the others, and they have the leader
    std::jthread thread_;        // last, so that it stops first
};

}  // namespace halfbyte
