#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/engine.h"

namespace halfbyte {

/// An engine for each data-parallel rank, behind one interface. Every method is thread-safe.
class Replicas {
public:
    struct Ticket {
        int replica = 0;
        RequestId request{};  // of the first choice
        int choices = 0;

        Ticket of_choice(int choice) const { return {replica, id_of_choice(request, choice), 1}; }
    };

    Replicas(std::unique_ptr<Executor> executor, const EngineOptions& options);

    /// They all have the same capacity.
    Replicas(std::vector<std::unique_ptr<Executor>> executors, const EngineOptions& options);

    /// As `Engine::submit`. Unless they are pinned, each prompt goes where `choose_replica` says.
    std::vector<Ticket> submit(std::vector<Engine::Submission> submissions,
                               std::optional<int> pinned = std::nullopt);

    /// Throws QueueFull if no replica has room.
    void check_room(const std::string& tenant) const;

    void cancel(Ticket ticket) { engines_[ticket.replica].cancel(ticket.request, ticket.choices); }

    int size() const { return static_cast<int>(engines_.size()); }
    Engine& operator[](int replica) { return engines_[replica]; }
    const Engine& operator[](int replica) const { return engines_[replica]; }

    /// Of each.
    const Capacity& capacity() const { return engines_.front().capacity(); }

    /// Of all together.
    EngineStats stats() const;
    std::vector<std::int64_t> expert_load() const;

private:
    int route(const Request& request);
    std::vector<Ticket> submit_to(std::vector<Engine::Submission>& submissions,
                                  const std::vector<int>& routes);

    std::deque<Engine> engines_;

    std::mutex routing_;
    std::vector<int> routed_;  // to each replica, and not yet submitted
    int turn_ = 0;
};

}  // namespace halfbyte
