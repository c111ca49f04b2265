#include "engine/replicas.h"

#include <algorithm>

namespace halfbyte {

Replicas::Replicas(std::unique_ptr<Executor> executor, const EngineOptions& options) : routed_(1) {
    engines_.emplace_back(std::move(executor), options);
}

Replicas::Replicas(std::vector<std::unique_ptr<Executor>> executors, const EngineOptions& options)
    : routed_(executors.size()) {
    for (std::unique_ptr<Executor>& executor : executors) {
        EngineOptions own = options;
        own.log_prefix = executors.size() > 1 ? fmt::format("DP{}: ", engines_.size()) : "";
        engines_.emplace_back(std::move(executor), own);
    }
}

std::vector<Replicas::Ticket> Replicas::submit(std::vector<Engine::Submission> submissions,
                                               std::optional<int> pinned) {
    if (pinned || size() == 1) {
        return submit_to(submissions, std::vector(submissions.size(), pinned.value_or(0)));
    }

    std::vector<int> routes;
    std::vector<int> counts(size());
    for (const Engine::Submission& submission : submissions) {
        counts[routes.emplace_back(route(submission.request))] += submission.request.choices;
    }
    const auto settle = [&] {
        const std::lock_guard lock(routing_);
        std::ranges::transform(routed_, counts, routed_.begin(), std::minus{});
    };
    try {
        std::vector<Ticket> tickets = submit_to(submissions, routes);
        settle();
        return tickets;
    } catch (...) {
        settle();
        throw;
    }
}

std::vector<Replicas::Ticket> Replicas::submit_to(std::vector<Engine::Submission>& submissions,
                                                  const std::vector<int>& routes) {
    std::vector<Ticket> tickets(submissions.size());
    for (int replica = 0; replica < size(); ++replica) {
        std::vector<std::size_t> places;
        std::vector<Engine::Submission> own;
        for (std::size_t place = 0; place < routes.size(); ++place) {
            if (routes[place] == replica) {
                places.push_back(place);
                own.push_back(std::move(submissions[place]));
            }
        }
        if (own.empty()) {
            continue;
        }
        try {
            auto place = places.begin();
            for (const RequestId request : engines_[replica].submit(std::move(own))) {
                tickets[*place] = {replica, request, submissions[*place].request.choices};
                ++place;
            }
        } catch (const Error&) {
            for (const Ticket taken : tickets) {
                cancel(taken);  // A blank ticket has no choices.
            }
            throw;
        }
    }
    return tickets;
}

void Replicas::check_room(const std::string& tenant) const {
    for (const Engine& engine : engines_) {
        try {
            engine.check_room(tenant);
            return;
        } catch (const QueueFull&) {
            if (&engine == &engines_.back()) {
                throw;
            }
        }
    }
}

int Replicas::route(const Request& request) {
    // A long prompt takes long to look up, so that holds up no other.
    std::vector<ReplicaOffer> offers(size());
    for (int replica = 0; replica < size(); ++replica) {
        offers[replica].prefix = engines_[replica].peek({request.prompt, request.cache_scope});
    }

    const std::lock_guard lock(routing_);
    for (int replica = 0; replica < size(); ++replica) {
        offers[replica] = engines_[replica].offer(offers[replica].prefix);
        offers[replica].open_requests += routed_[replica];
    }
    const int chosen = choose_replica(offers, std::max<int>(1, request.prompt.size()), turn_);
    turn_ = (turn_ + 1) % size();
    routed_[chosen] += request.choices;
    return chosen;
}

EngineStats Replicas::stats() const {
    EngineStats total;
    for (const Engine& engine : engines_) {
        const EngineStats stats = engine.stats();
        total.running += stats.running;
        total.queued += stats.queued;
        total.queued_tokens += stats.queued_tokens;
        total.crowded = total.crowded || stats.crowded;
        total.used_pages += stats.used_pages;
        total.cached_pages += stats.cached_pages;
        total.steps += stats.steps;
        total.preemptions += stats.preemptions;
        total.drafts += stats.drafts;
        total.tokens_per_second += stats.tokens_per_second;
        total.step_seconds = std::max(total.step_seconds, stats.step_seconds);
        total.untuned_shapes = std::max(total.untuned_shapes, stats.untuned_shapes);
        total.failure = total.failure ? total.failure : stats.failure;
    }
    return total;
}

std::vector<std::int64_t> Replicas::expert_load() const {
    std::vector<std::int64_t> total;
    for (const Engine& engine : engines_) {
        const std::vector<std::int64_t> load = engine.expert_load();
        total.resize(std::max(total.size(), load.size()));
        std::ranges::transform(total, load, total.begin(), std::plus{});
    }
    return total;
}

}  // namespace halfbyte
