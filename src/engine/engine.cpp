#include "engine/engine.h"

#include <exception>
#include <iterator>
#include <utility>

#include "base/log.h"

namespace halfbyte {
namespace {

void check_token(TokenId id, std::string_view field, const Capacity& capacity) {
    if (id < 0 || id >= capacity.vocab_size) {
        fail("{} holds the token id {}, but the model's ids run from 0 to {}", field, id,
             capacity.vocab_size - 1);
    }
}

void check_sampling(const Sampling& sampling, const Capacity& capacity) {
    if (sampling.top_logprobs < 0 || sampling.top_logprobs > kMaxTopLogprobs) {
        fail("top_logprobs is {}, but must be from 0 to {}", sampling.top_logprobs,
             kMaxTopLogprobs);
    }
    if (std::ssize(sampling.logit_bias) > kMaxLogitBiases) {
        fail("logit_bias has {} entries, but the limit is {}", sampling.logit_bias.size(),
             kMaxLogitBiases);
    }
    for (const LogitBias& bias : sampling.logit_bias) {
        check_token(bias.id, "logit_bias", capacity);
    }
}

void check_request(const Request& request, const Capacity& capacity) {
    if (request.prompt.empty()) {
        fail("the prompt is empty: it needs at least one token");
    }
    if (request.max_new_tokens < 0) {
        fail("max_tokens is {}, but must not be negative", request.max_new_tokens);
    }
    if (std::ssize(request.prompt) + request.max_new_tokens > capacity.context_length) {
        fail("the prompt's {} tokens and {} of output exceed the context length of {} tokens",
             request.prompt.size(), request.max_new_tokens, capacity.context_length);
    }
    for (const TokenId id : request.prompt) {
        check_token(id, "the prompt", capacity);
    }
    check_sampling(request.sampling, capacity);
}

Throughput::Step measure(const Plan& plan, const Outcome& outcome,
                         Throughput::Clock::time_point start) {
    Throughput::Step step{.start = start, .end = Throughput::Clock::now()};
    for (const PlanEntry& entry : plan.entries) {
        step.read += entry.end() - entry.start - (entry.samples ? 1 + entry.drafts : 0);
    }
    for (const OutcomeEntry& entry : outcome.entries) {
        step.generated += static_cast<int>(entry.sampled.size());
    }
    return step;
}

std::string describe(const DraftCounts& drafts) {
    std::string text = fmt::format(", accept length {:.2f}", drafts.accept_length());
    for (int index = 0; index < drafts.deepest(); ++index) {
        text += fmt::format("{} {:.0f}%", index == 0 ? ", by depth" : "",
                            100 * drafts.accept_rate(index));
    }
    return text;
}

/// Calls `action` without the lock, and returns the message of what it throws.
template <class Action>
std::optional<std::string> try_unlocked(std::unique_lock<std::mutex>& lock, const Action& action) {
    std::optional<std::string> failure;
    lock.unlock();
    try {
        action();
    } catch (const std::exception& error) {
        failure = error.what();
    }
    lock.lock();
    return failure;
}

}  // namespace

Engine::Engine(std::unique_ptr<Executor> executor, EngineOptions options)
    : executor_(std::move(executor)),
      capacity_(executor_->capacity()),
      options_(std::move(options)),
      scheduler_({.page_size = capacity_.page_size,
                  .pages = capacity_.pages,
                  .max_running = capacity_.max_running,
                  .chunk_size = capacity_.chunk_size,
                  .prefix_cache = options_.prefix_cache,
                  .speculation = capacity_.speculation,
                  .host_pages = capacity_.host_pages}),
      thread_([this] { loop(); }) {}

Engine::~Engine() {
    {
        const Lock lock(mutex_);
        stopping_ = true;
    }
    wake_.notify_one();
    thread_.join();
}

std::vector<RequestId> Engine::submit(std::vector<Submission> submissions) {
    for (const Submission& submission : submissions) {
        check_request(submission.request, capacity_);
    }

    const Lock lock(mutex_);
    const std::vector<int> unread = count_unread(submissions);
    check_room(static_cast<int>(submissions.size()), unread.empty() ? 0 : unread.front());

    std::vector<RequestId> ids(submissions.size());
    for (std::size_t i = 0; i < submissions.size(); ++i) {
        ids[i] = scheduler_.submit(std::move(submissions[i].request));
        clients_.emplace(ids[i],
                         Client{std::move(submissions[i].listener), Clock::now(), unread[i]});
    }
    wake_.notify_one();
    return ids;
}

std::vector<int> Engine::count_unread(const std::vector<Submission>& submissions) const {
    std::vector<int> unread(submissions.size());
    for (std::size_t i = 0; i < submissions.size(); ++i) {
        const Request& request = submissions[i].request;
        // The choices of one prompt read it once.
        if (i == 0 || request.prompt != submissions[i - 1].request.prompt) {
            const int cached =
                scheduler_.offer({request.prompt, request.cache_scope}).prefix.tokens;
            unread[i] =
                static_cast<int>(request.prompt.size()) - (request.score_prompt ? 0 : cached);
        }
    }
    return unread;
}

void Engine::check_room() const {
    const Lock lock(mutex_);
    check_room(1, 0);
}

void Engine::check_room(int requests, int first_unread) const {
    const SchedulerStats load = scheduler_.stats();
    const int open = load.running + load.queued;
    if (open == 0) {
        return;
    }
    if (const int excess = open + requests - capacity_.max_running - options_.max_queued;
        excess > 0) {
        throw QueueFull(
            fmt::format("the queue is full: at most {} requests may wait", options_.max_queued),
            forecast_.seconds_to_finish(excess));
    }
    if (options_.max_wait_seconds <= 0) {
        return;
    }

    std::int64_t unread = 0;
    for (const auto& [request, client] : clients_) {
        unread += client.unread;
    }
    const int must_finish = load.crowded ? load.queued + 1 : open + 1 - capacity_.max_running;
    const double wait = std::max(forecast_.seconds_to_read(unread),
                                 forecast_.seconds_to_finish(std::max(must_finish, 0)));
    const double total = wait + forecast_.seconds_to_read(first_unread);

    // With nobody ahead, a long prompt would do no better later.
    if (wait > 0 && total > options_.max_wait_seconds) {
        throw QueueFull(fmt::format("the first token would take about {:.1f} s, and the limit is "
                                    "{:g} s",
                                    total, options_.max_wait_seconds),
                        std::min(wait, total - options_.max_wait_seconds));
    }
}

void Engine::cancel(RequestId request) {
    const Lock lock(mutex_);
    if (clients_.contains(request)) {
        cancellations_.push_back(request);
    }
}

int Engine::flush_cache() {
    const Lock lock(mutex_);
    return scheduler_.flush_cache();
}

EngineStats Engine::stats() const {
    const Lock lock(mutex_);
    const SchedulerStats load = scheduler_.stats();
    const Clock::time_point now = Clock::now();
    return {.running = load.running,
            .queued = load.queued,
            .queued_tokens = load.queued_tokens,
            .used_pages = load.used_pages,
            .cached_pages = load.cached_pages,
            .steps = load.steps,
            .preemptions = load.preemptions,
            .drafts = load.drafts,
            .tokens_per_second = throughput_.rates(now).generated,
            .untuned_shapes = executor_->untuned_shapes(),
            .step_seconds = std::chrono::duration<double>(now - step_start_.value_or(now)).count(),
            .failure = failure_ ? failure_ : executor_->failure()};
}

ReplicaOffer Engine::offer(const ScopedTokens& prompt) const {
    const Lock lock(mutex_);
    return scheduler_.offer(prompt);
}

void Engine::loop() {
    Lock lock(mutex_);
    const auto has_work = [this] { return !clients_.empty() || !in_flight_.empty(); };
    while (!stopping_ || has_work()) {
        if (!has_work()) {
            executor_->rest();
            wake_.wait(lock, [&] { return stopping_ || has_work(); });
            reported_ = Clock::now();
        } else if (failure_) {
            deliver(lock, end_all(Finish::error));
        } else {
            deliver(lock, stopping_ ? end_all(Finish::cancelled) : take_cancellations());
            step(lock);
        }
    }
    executor_->rest();
}

/// An executor that takes plans ahead is given the next before it is asked for the last one's
/// outcome, so that it works while the scheduler and the listeners do.
void Engine::step(Lock& lock) {
    step_start_ = Clock::now();
    const bool started = start_step(lock);
    const int left_running = started && capacity_.plans_ahead ? 1 : 0;

    std::vector<Update> updates;
    if (!failure_ && std::ssize(in_flight_) > left_running) {
        updates = finish_step(lock);
    }
    step_start_.reset();
    if (failure_) {
        log_error("a step failed, and the engine serves no more requests: {}", *failure_);
        std::ranges::move(abandon_steps(), std::back_inserter(updates));
    }
    deliver(lock, std::move(updates));
    report(lock);
}

bool Engine::start_step(Lock& lock) {
    std::optional<Plan> plan = scheduler_.plan();
    if (!plan) {
        ensure(!in_flight_.empty() || scheduler_.stats().running + scheduler_.stats().queued == 0,
               "an open request always advances");
        executor_->rest();
        return false;
    }
    for (const PlanEntry& entry : plan->entries) {
        Client& client = clients_.at(entry.request);
        client.started = client.started.value_or(*step_start_);
        client.unread = std::max(entry.prompt_length - entry.end(), 0);
    }
    const Plan& next = in_flight_.emplace_back(std::move(*plan));
    failure_ = try_unlocked(lock, [&] { executor_->start(next); });
    return true;
}

std::vector<Update> Engine::finish_step(Lock& lock) {
    const bool crowded = scheduler_.stats().crowded;
    Outcome outcome;
    failure_ = try_unlocked(lock, [&] { outcome = executor_->finish(); });
    if (failure_) {
        return {};
    }

    const Throughput::Step work = measure(in_flight_.front(), outcome, *step_start_);
    const double seconds = outcome.seconds;
    std::vector<Update> updates = scheduler_.commit(std::move(outcome));
    in_flight_.pop_front();
    if (!in_flight_.empty() && in_flight_.front().awaits_masks()) {
        const LateMasks masks = scheduler_.late_masks();
        failure_ = try_unlocked(lock, [&] { executor_->give_masks(masks); });
    }

    const auto finished =
        std::ranges::count_if(updates, [](const Update& each) { return each.finish.has_value(); });
    throughput_.add(work);
    forecast_.observe({seconds, work.read, static_cast<int>(finished), crowded});
    return updates;
}

std::vector<Update> Engine::abandon_steps() {
    std::vector<Update> failures = end_all(Finish::error);

    // No request is left to read these outcomes; committing them returns the steps' pages.
    for (const Plan& plan : std::exchange(in_flight_, {})) {
        scheduler_.commit({.entries = std::vector<OutcomeEntry>(plan.entries.size())});
    }
    return failures;
}

std::vector<Update> Engine::take_cancellations() {
    std::vector<Update> updates;
    for (const RequestId request : std::exchange(cancellations_, {})) {
        if (std::optional<Update> last = scheduler_.cancel(request)) {
            updates.push_back(std::move(*last));
        }
    }
    return updates;
}

std::vector<Update> Engine::end_all(Finish finish) {
    std::vector<Update> updates;
    for (const auto& [request, client] : clients_) {
        if (std::optional<Update> last = scheduler_.cancel(request)) {
            last->finish = finish;
            last->error = failure_ ? "the engine has failed: " + *failure_ : "";
            updates.push_back(std::move(*last));
        }
    }
    return updates;
}

void Engine::deliver(Lock& lock, std::vector<Update> updates) {
    for (Update& update : updates) {
        const RequestId request = update.request;
        const bool last = update.finish.has_value();
        Client& client = clients_.at(request);
        const std::chrono::duration<double> queued =
            client.started.value_or(Clock::now()) - client.submitted;

        const std::optional<std::string> failure = try_unlocked(lock, [&] {
            // What a listener owns may call the engine as it is destroyed, so that happens here.
            const Listener finished = last ? std::exchange(client.listener, nullptr) : nullptr;
            (last ? finished : client.listener)(std::move(update), queued.count());
        });
        if (failure) {
            log_error("a request is cancelled because its listener failed: {}", *failure);
            cancellations_.push_back(request);
        }
        if (last) {
            clients_.erase(request);
        }
    }
}

void Engine::report(Lock& lock) {
    const Clock::time_point now = Clock::now();
    if (now - reported_ < Throughput::kWindow) {
        return;
    }
    reported_ = now;
    const Throughput::Rates rates = throughput_.rates(now);
    const SchedulerStats load = scheduler_.stats();
    const DraftCounts drafts = load.drafts - std::exchange(reported_drafts_, load.drafts);
    const bool speculated = capacity_.speculation.method != DraftMethod::none && drafts.steps > 0;

    // A slow terminal must not hold up the threads that submit.
    lock.unlock();
    log_info(
        "{}prefill {:.1f} tok/s, decode {:.1f} tok/s, {} running, {} queued, KV cache {:.0f}% "
        "used{}",
        options_.log_prefix, rates.read, rates.generated, load.running, load.queued,
        100.0 * load.used_pages / capacity_.pages, speculated ? describe(drafts) : "");
    lock.lock();
}

}  // namespace halfbyte
