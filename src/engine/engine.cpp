#include "engine/engine.h"

#include <exception>
#include <utility>

#include "base/log.h"

namespace halfbyte {
namespace {

/// A prompt is looked up in parts, between which the engine's thread can have the scheduler.
constexpr int kTokensPeekedAtOnce = 8192;

// How long a step waits for new masks, as a share of a recent long step. A device that was given
// the step ahead is busy meanwhile.
constexpr double kMaskPatience = 0.1;
constexpr double kMaskPatienceAhead = 0.5;
constexpr double kLeastMaskSeconds = 1e-3;
constexpr double kStepFade = 0.9;

/// While all who run wait for masks, those in the queue age by a step in this time.
constexpr std::chrono::milliseconds kIdleStep{10};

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
    if (request.choices < 1) {
        fail("n is {}, but must be at least 1", request.choices);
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

Throughput::Step measure(const StepPlan& plan, const StepOutput& output,
                         Throughput::Clock::time_point start) {
    Throughput::Step step{.start = start, .end = Throughput::Clock::now()};
    for (const PlanEntry& entry : plan.entries) {
        step.read += entry.end() - entry.start - (entry.samples ? 1 + entry.drafts : 0);
    }
    for (const OutputEntry& entry : output.entries) {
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
std::optional<std::string> try_unlocked(std::unique_lock<FairMutex>& lock, const Action& action) {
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
      gate_({capacity_.max_running, options_.max_queued, options_.max_wait_seconds}),
      scheduler_({.page_size = capacity_.page_size,
                  .pages = capacity_.pages,
                  .max_running = capacity_.max_running,
                  .chunk_size = capacity_.chunk_size,
                  .prefix_cache = options_.prefix_cache,
                  .speculation = capacity_.speculation,
                  .host_pages = capacity_.host_pages}),
      masks_([this] {
          const std::lock_guard door(door_);
          inbox_.has_masks = true;
          wake_.notify_one();
      }),
      thread_([this] { loop(); }) {}

Engine::~Engine() {
    {
        const std::lock_guard door(door_);
        inbox_.stopping = true;
    }
    wake_.notify_one();
    thread_.join();
}

// On any thread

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

    const std::lock_guard door(door_);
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
    const std::lock_guard door(door_);
    gate_.check(tenant, 1, 0, load_);
}

void Engine::cancel(RequestId first, int choices) {
    const std::lock_guard door(door_);
    inbox_.cancellations.emplace_back(first, choices);
    wake_.notify_one();
}

int Engine::flush_cache() {
    const Lock lock(scheduler_mutex_);
    const int pages = scheduler_.flush_cache();
    const std::lock_guard door(door_);
    load_.cached_pages = 0;
    return pages;
}

EngineStats Engine::stats() const {
    const int untuned_shapes = executor_->untuned_shapes();
    const std::optional<std::string> lost_rank = executor_->failure();

    const std::lock_guard door(door_);
    const Clock::time_point now = Clock::now();
    return {.running = load_.running,
            .queued = load_.queued,
            .queued_tokens = load_.queued_tokens,
            .used_pages = load_.used_pages,
            .cached_pages = load_.cached_pages,
            .steps = load_.steps,
            .preemptions = load_.preemptions,
            .drafts = load_.drafts,
            .tokens_per_second = throughput_.rates(now).generated,
            .untuned_shapes = untuned_shapes,
            .step_seconds = std::chrono::duration<double>(now - step_start_.value_or(now)).count(),
            .failure = published_failure_ ? published_failure_ : lost_rank};
}

CachedPrefix Engine::peek(const ScopedTokens& prompt) const {
    const auto tokens = static_cast<int>(prompt.tokens.size());
    const int part = std::max(kTokensPeekedAtOnce / capacity_.page_size, 1) * capacity_.page_size;

    CachedPrefix found;
    for (int start = 0; start < tokens && found.tokens == start; start += part) {
        const Lock lock(scheduler_mutex_);
        found = scheduler_.peek(prompt.first(std::min(start + part, tokens)), found);
    }
    return found;
}

ReplicaOffer Engine::offer(const CachedPrefix& prefix) const {
    const std::lock_guard door(door_);
    return {prefix, gate_.open_requests(), load_.used_pages + load_.cached_pages};
}

// On the engine's thread

void Engine::loop() {
    Lock lock(scheduler_mutex_);
    while (true) {
        const bool stopping = read_inbox();
        if (failure_ || stopping) {
            end_all(failure_ ? Finish::error : Finish::cancelled);
        }
        take_masks(lock);
        deliver(lock);

        if (!failure_ && step(lock)) {
            continue;
        }
        executor_->rest();
        if (stopping) {
            break;
        }
        wait_for_news(lock);
    }
}

void Engine::wait_for_news(Lock& lock) {
    lock.unlock();
    {
        std::unique_lock door(door_);
        const auto has_news = [this] {
            return !inbox_.arrivals.empty() || !inbox_.cancellations.empty() || inbox_.has_masks ||
                   inbox_.stopping;
        };
        if (load_.queued > 0) {
            wake_.wait_for(door, kIdleStep, has_news);
        } else {
            wake_.wait(door, has_news);
        }
    }
    lock.lock();
    if (clients_.empty()) {
        reported_ = Clock::now();
    }
}

/// Returns whether the engine is to stop.
bool Engine::read_inbox() {
    Inbox inbox;
    {
        const std::lock_guard door(door_);
        inbox = std::exchange(inbox_, {.stopping = inbox_.stopping});
    }

    for (Arrival& arrival : inbox.arrivals) {
        Request& request = arrival.submission.request;
        const auto listener = std::make_shared<Listener>(std::move(arrival.submission.listener));
        for (int choice = 0; choice < request.choices; ++choice) {
            const int unread = choice == 0 ? arrival.unread() : 0;
            clients_.emplace_hint(clients_.end(), id_of_choice(arrival.first, choice),
                                  Client{listener, request.tenant, arrival.time, unread});
        }
        ensure(scheduler_.submit(std::move(request), arrival.cached_tokens) == arrival.first,
               "requests reach the scheduler in order");
    }
    for (const auto& [first, choices] : inbox.cancellations) {
        for (int choice = 0; choice < choices; ++choice) {
            end(id_of_choice(first, choice), Finish::cancelled);
        }
    }
    return inbox.stopping;
}

/// A request whose masks do not come in a small part of a step's time sits that step out.
void Engine::take_masks(Lock& lock) {
    std::vector<MaskJob> jobs = scheduler_.take_mask_jobs();
    const double share = in_flight_.empty() ? kMaskPatience : kMaskPatienceAhead;
    const std::chrono::duration<double> patience(
        std::max(share * long_step_seconds_, kLeastMaskSeconds));

    lock.unlock();
    masks_.start(std::move(jobs));
    std::vector<MaskResult> results = masks_.take(patience);
    lock.lock();

    for (MaskResult& result : results) {
        if (std::optional<Update> last = scheduler_.give_masks(std::move(result))) {
            updates_.push_back(std::move(*last));
        }
    }
}

/// Returns whether there was anything to do. An executor that takes plans ahead is given the next
/// before it is asked for the last one's output, so that it works while the scheduler and the
/// listeners do.
bool Engine::step(Lock& lock) {
    const bool started = start_step(lock);
    if (!started && in_flight_.empty()) {
        return false;
    }
    const int left_running = started && capacity_.plans_ahead ? 1 : 0;
    if (!failure_ && std::ssize(in_flight_) > left_running) {
        finish_step(lock);
    }
    {
        const std::lock_guard door(door_);
        step_start_.reset();
    }
    if (failure_) {
        log_error("a step failed, and the engine serves no more requests: {}", *failure_);
        abandon_steps();
    }
    deliver(lock);
    report(lock);
    return true;
}

bool Engine::start_step(Lock& lock) {
    const Clock::time_point now = Clock::now();
    std::optional<StepPlan> plan = scheduler_.plan();
    if (plan || !in_flight_.empty()) {
        const std::lock_guard door(door_);
        step_start_ = now;
    }
    publish();
    if (!plan) {
        ensure(!in_flight_.empty() || scheduler_.stats().running > 0 || clients_.empty(),
               "a request that waits alone is admitted");
        executor_->rest();
        return false;
    }

    for (const PlanEntry& entry : plan->entries) {
        Client& client = clients_.at(entry.request);
        client.started = client.started.value_or(now);
        if (const int unread = std::max(entry.prompt_length - entry.end(), 0);
            unread != client.unread) {
            const std::lock_guard door(door_);
            gate_.read(client.tenant, std::exchange(client.unread, unread), unread);
        }
    }
    const StepPlan& next = in_flight_.emplace_back(std::move(*plan));
    failure_ = try_unlocked(lock, [&] { executor_->start(next); });
    return true;
}

void Engine::finish_step(Lock& lock) {
    const bool crowded = scheduler_.stats().crowded;
    StepOutput output;
    failure_ = try_unlocked(lock, [&] { output = executor_->finish(); });
    if (failure_) {
        return;
    }

    const Throughput::Step work = measure(in_flight_.front(), output, *step_start_);
    const double seconds = output.seconds;
    long_step_seconds_ = std::max(std::chrono::duration<double>(work.end - work.start).count(),
                                  kStepFade * long_step_seconds_);
    updates_ = scheduler_.commit(std::move(output));
    in_flight_.pop_front();
    if (!in_flight_.empty() && in_flight_.front().awaits_masks()) {
        take_masks(lock);
        const LateMasks masks = scheduler_.late_masks();
        failure_ = try_unlocked(lock, [&] { executor_->give_masks(masks); });
    }

    const auto finished =
        std::ranges::count_if(updates_, [](const Update& each) { return each.finish.has_value(); });
    const std::lock_guard door(door_);
    throughput_.add(work);
    gate_.observe({seconds, work.read, static_cast<int>(finished), crowded});
}

void Engine::abandon_steps() {
    end_all(Finish::error);

    // No request is left to read these outputs; committing them returns the steps' pages.
    for (const StepPlan& plan : std::exchange(in_flight_, {})) {
        scheduler_.commit({.entries = std::vector<OutputEntry>(plan.entries.size())});
    }
}

void Engine::end(RequestId request, Finish finish) {
    if (std::optional<Update> last = scheduler_.cancel(request)) {
        last->finish = finish;
        last->error = finish == Finish::error ? "the engine has failed: " + *failure_ : "";
        updates_.push_back(std::move(*last));
    }
}

void Engine::end_all(Finish finish) {
    for (const auto& [request, client] : clients_) {
        end(request, finish);
    }
}

/// Lets other threads see the scheduler's state.
void Engine::publish() {
    const SchedulerStats load = scheduler_.stats();
    const std::lock_guard door(door_);
    load_ = load;
    load_.queued += inbox_.requests;
    load_.queued_tokens += inbox_.tokens;
    published_failure_ = failure_;

    for (const Update& update : updates_) {
        if (update.finish) {
            const Client& client = clients_.at(update.request);
            gate_.close(client.tenant, client.unread);
        }
    }
}

void Engine::deliver(Lock& lock) {
    publish();

    // What a listener owns may call the engine, even as it is destroyed.
    lock.unlock();
    for (Update& update : std::exchange(updates_, {})) {
        const auto entry = clients_.find(update.request);
        const Client& client = entry->second;
        const bool last = update.finish.has_value();
        const std::chrono::duration<double> queued =
            client.started.value_or(Clock::now()) - client.submitted;
        try {
            (*client.listener)(std::move(update), queued.count());
        } catch (const std::exception& error) {
            log_error("a request is cancelled because its listener failed: {}", error.what());
            cancel(entry->first);
        }
        if (last) {
            clients_.erase(entry);
        }
    }
    lock.lock();
}

void Engine::report(Lock& lock) {
    const Clock::time_point now = Clock::now();
    if (now - reported_ < Throughput::kWindow) {
        return;
    }
    reported_ = now;
    std::unique_lock door(door_);
    const Throughput::Rates rates = throughput_.rates(now);
    door.unlock();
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
