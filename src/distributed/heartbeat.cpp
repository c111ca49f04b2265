#include "distributed/heartbeat.h"

#include <pthread.h>

#include <condition_variable>
#include <utility>

namespace halfbyte {
namespace {

constexpr std::chrono::milliseconds kBeat{100};
constexpr int kBeatsOfAShortSilence = 5;

double seconds_of(int beats) {
    return std::chrono::duration<double>(beats * kBeat).count();
}

}  // namespace

Heartbeat::Heartbeat(Transport* transport, std::chrono::milliseconds timeout, AbortFlag& abort_flag)
    : transport_(transport),
      most_beats_(std::max<int>(2, timeout / kBeat)),
      abort_flag_(abort_flag) {
    for (int rank = 0; transport != nullptr && rank < transport->size(); ++rank) {
        if ((rank == 0) != (transport->rank() == 0)) {
            peers_[rank] = {};
        }
    }
    thread_ = std::jthread([this](const std::stop_token& stop) { beat_until(stop); });
}

Heartbeat::Step::Step(Heartbeat& heartbeat, int rank, std::chrono::milliseconds longest_wait)
    : heartbeat_(heartbeat), rank_(rank) {
    Stepping stepping = {.most_idle_beats =
                             heartbeat.most_beats_ + static_cast<int>(longest_wait / kBeat)};
    pthread_getcpuclockid(pthread_self(), &stepping.clock);
    const std::lock_guard lock(heartbeat_.mutex_);
    heartbeat_.stepping_[rank_] = stepping;
}

Heartbeat::Step::~Step() {
    const std::lock_guard lock(heartbeat_.mutex_);
    heartbeat_.stepping_.erase(rank_);
}

void Heartbeat::check_now() {
    const std::lock_guard lock(mutex_);
    check_silence(kBeatsOfAShortSilence);
}

void Heartbeat::beat_until(const std::stop_token& stop) {
    std::condition_variable_any timer;
    std::unique_lock lock(mutex_);
    // An abort gets one last beat, so that the others hear its cause.
    for (bool last = false; !last;) {
        last = timer.wait_for(lock, stop, kBeat, [&] { return stop.stop_requested(); });
        for (auto& [rank, stepping] : stepping_) {
            watch(rank, stepping);
        }
        for (auto& [rank, peer] : peers_) {
            try {
                ++peer.silent_beats;
                while (receive_heartbeat(rank, peer)) {
                    peer.silent_beats = 0;
                }
                if (!last || abort_flag_.cause()) {
                    send_heartbeat(rank, peer);
                }
            } catch (const std::exception& error) {
                peer = {};
                abort_flag_.raise(fmt::format("rank {} cannot be reached: {}", rank, error.what()));
            }
        }
        check_silence(most_beats_);
    }
}

void Heartbeat::watch(int rank, Stepping& stepping) {
    timespec time = {};
    clock_gettime(stepping.clock, &time);
    const auto used = std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
    stepping.idle_beats = std::exchange(stepping.used, used) == used ? stepping.idle_beats + 1 : 0;
    if (stepping.idle_beats == stepping.most_idle_beats) {
        abort_flag_.raise(
            fmt::format("rank {} is stuck: it has done nothing for {} s inside a step", rank,
                        seconds_of(stepping.idle_beats)));
    }
}

void Heartbeat::send_heartbeat(int rank, Peer& peer) {
    if (peer.sending && transport_->has_finished(*peer.sending)) {
        peer.sending.reset();
    }
    if (!peer.sending && peer.sent.empty()) {
        peer.sent = abort_flag_.cause().value_or("");
        peer.sending =
            transport_->start_send(rank, Channel::heartbeats, std::as_bytes(std::span(peer.sent)));
    }
}

bool Heartbeat::receive_heartbeat(int rank, Peer& peer) {
    if (!peer.receiving) {
        const std::optional<std::size_t> bytes = transport_->peek(rank, Channel::heartbeats);
        if (!bytes) {
            return false;
        }
        peer.received.resize(*bytes);
        peer.receiving = transport_->start_receive(
            rank, Channel::heartbeats, std::as_writable_bytes(std::span(peer.received)));
    }
    if (!transport_->has_finished(*peer.receiving)) {
        return false;
    }
    peer.receiving.reset();
    if (!peer.received.empty()) {
        abort_flag_.raise(peer.received);
    }
    return true;
}

void Heartbeat::check_silence(int most_beats) {
    for (const auto& [rank, peer] : peers_) {
        if (peer.silent_beats > most_beats) {
            abort_flag_.raise(fmt::format("rank {} is lost: nothing has been heard of it for {} s",
                                          rank, seconds_of(most_beats)));
        }
    }
}

}  // namespace halfbyte
