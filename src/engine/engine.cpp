// What other threads ask of the engine. Its own thread is in engine_loop.cpp.

#include "engine/engine.h"

#include <algorithm>
#include <utility>

namespace halfbyte {
namespace {

/// A prompt is looked up in parts, between which the engine's thread can have the scheduler.
constexpr int kTokensPeekedAtOnce = 8192;

}  // namespace

SchedulerOptions scheduler_options(const Capacity& capacity, bool prefix_cache) {
    return {.page_size = capacity.page_size,
            .pages = capacity.pages,
            .max_running = capacity.max_running,
            .chunk_size = capacity.chunk_size,
            .prefix_cache = prefix_cache,
            .speculation = capacity.speculation,
            .host_pages = capacity.host_pages,
            .patches_page_tables = capacity.keeps_page_tables,
            .groups = capacity.groups};
}

Engine::Engine(std::unique_ptr<Executor> executor, EngineOptions options)
    : executor_(std::move(executor)),
      capacity_(executor_->capacity()),
      options_(std::move(options)),
      gate_({capacity_.max_running, options_.max_queued, options_.max_wait_seconds}),
      scheduler_(scheduler_options(capacity_, options_.prefix_cache)),
      masks_([this] {
          const std::lock_guard state_lock(state_mutex_);
          inbox_.has_masks = true;
          wake_.notify_one();
      }),
      thread_([this] { loop(); }) {}

Engine::~Engine() {
    {
        const std::lock_guard state_lock(state_mutex_);
        inbox_.stopping = true;
    }
    wake_.notify_one();
    thread_.join();
}

int Engine::Arrival::unread() const {
    const Request& request = submission.request;
    return static_cast<int>(request.prompt.size()) - (request.score_prompt ? 0 : cached_tokens);
}

std::vector<RequestId> Engine::submit(std::vector<Submission> submissions) {
    std::vector<Arrival> arrivals;
    int requests = 0;
    for (Submission& submission : submissions) {
        const Request& request = submission.request;
        check_request(request, capacity_);
        requests += request.choices;

        // Its last token is always read.
        const ScopedTokens prompt{request.prompt, request.cache_scope};
        const int cached = peek(prompt.first(static_cast<int>(request.prompt.size()) - 1)).tokens;
        arrivals.push_back({.submission = std::move(submission), .cached_tokens = cached});
    }
    if (arrivals.empty()) {
        return {};
    }

    const std::lock_guard state_lock(state_mutex_);
    gate_.check(arrivals.front().submission.request.tenant, requests, arrivals.front().unread(),
                load_);
    std::vector<RequestId> ids;
    for (Arrival& arrival : arrivals) {
        const Request& request = arrival.submission.request;
        const std::int64_t tokens = request.choices * std::ssize(request.prompt);
        gate_.open(request.tenant, request.choices, arrival.unread());
        inbox_.tokens += tokens;
        load_.queued_tokens += tokens;

        arrival.first = ids.emplace_back(RequestId{submitted_ + 1});
        arrival.time = Clock::now();
        submitted_ += request.choices;
        inbox_.arrivals.push_back(std::move(arrival));
    }
    inbox_.requests += requests;
    load_.queued += requests;
    wake_.notify_one();
    return ids;
}

void Engine::check_room(const std::string& tenant) const {
    const std::lock_guard state_lock(state_mutex_);
    gate_.check(tenant, 1, 0, load_);
}

void Engine::cancel(RequestId first, int choices) {
    const std::lock_guard state_lock(state_mutex_);
    inbox_.cancellations.emplace_back(first, choices);
    wake_.notify_one();
}

int Engine::flush_cache() {
    const Lock lock(scheduler_mutex_);
    const int pages = scheduler_.flush_cache();
    const std::lock_guard state_lock(state_mutex_);
    load_.cached_pages = 0;
    return pages;
}

EngineStats Engine::stats() const {
    const int untuned_shapes = executor_->untuned_shapes();
    const std::optional<std::string> lost_rank = executor_->failure();

    const std::lock_guard state_lock(state_mutex_);
    const Clock::time_point now = Clock::now();
    const std::chrono::duration<double> in_step = now - step_start_.value_or(now);
    return {load_, throughput_.rates(now).generated, untuned_shapes, in_step.count(),
            published_failure_ ? published_failure_ : lost_rank};
}

CachedPrefix Engine::peek(const ScopedTokens& prompt) const {
    const auto tokens = static_cast<int>(prompt.tokens.size());
    const int part = std::max(kTokensPeekedAtOnce / capacity_.page_size, 1) * capacity_.page_size;

    CachedPrefix found;
    for (int start = 0; start < tokens && found.matched == start; start += part) {
        const Lock lock(scheduler_mutex_);
        found = scheduler_.peek(prompt.first(std::min(start + part, tokens)), found);
    }
    return found;
}

ReplicaOffer Engine::offer(const CachedPrefix& prefix) const {
    const std::lock_guard state_lock(state_mutex_);
    return {prefix, gate_.open_requests(), load_.used_pages + load_.cached_pages};
}

}  // namespace halfbyte
