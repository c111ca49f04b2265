#include "engine/replicas.h"

#include <algorithm>

namespace halfbyte {

Replicas::Replicas(std::unique_ptr<Executor> executor, const EngineOptions& options) {
    engines_.emplace_back(std::move(executor), options);
}

Replicas::Replicas(std::vector<std::unique_ptr<Executor>> executors, const EngineOptions& options) {
    for (std::unique_ptr<Executor>& executor : executors) {
        EngineOptions own = options;
        own.log_prefix = executors.size() > 1 ? fmt::format("DP{}: ", engines_.size()) : "";
        engines_.emplace_back(std::move(executor), own);
    }
}

std::vector<Replicas::Ticket> Replicas::submit(std::vector<Engine::Submission> submissions,
                                               std::optional<int> pinned) {
    const std::lock_guard lock(routing_);
    const std::vector<int> routes = pinned || size() == 1
                                        ? std::vector(submissions.size(), pinned.value_or(0))
                                        : route(submissions);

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
                tickets[*place++] = {replica, request};
            }
        } catch (const Error&) {
            for (const Ticket taken : tickets) {
                cancel(taken);  // No request has the id of a blank ticket.
            }
            throw;
        }
    }
    return tickets;
}

void Replicas::check_room() const {
    for (const Engine& engine : engines_) {
        try {
            engine.check_room();
            return;
        } catch (const QueueFull&) {
            if (&engine == &engines_.back()) {
                throw;
            }
        }
    }
}

std::vector<int> Replicas::route(const std::vector<Engine::Submission>& submissions) {
    std::vector<int> routes;
    std::vector<int> routed(size());
    std::vector<ReplicaOffer> offers(size());
    const std::vector<TokenId>* last_prompt = nullptr;

    for (const Engine::Submission& submission : submissions) {
        const std::vector<TokenId>& prompt = submission.request.prompt;
        // The choices of one prompt stay together, so that it is read once.
        if (last_prompt != nullptr && prompt == *last_prompt) {
            routes.push_back(routes.back());
        } else {
            for (int replica = 0; replica < size(); ++replica) {
                offers[replica] = engines_[replica].offer({prompt, submission.request.cache_scope});
                offers[replica].open_requests += routed[replica];
            }
            routes.push_back(choose_replica(offers, std::max<int>(1, prompt.size()), turn_));
            turn_ = (turn_ + 1) % size();
        }
        ++routed[routes.back()];
        last_prompt = &prompt;
    }
    return routes;
}

EngineStats Replicas::stats() const {
    EngineStats total;
    for (const Engine& engine : engines_) {
        const EngineStats stats = engine.stats();
        total.running += stats.running;
        total.queued += stats.queued;
        total.queued_tokens += stats.queued_tokens;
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
