// The engine's own thread: plan, run, commit and deliver, step after step.

#include <algorithm>
#include <exception>
#include <utility>

#include "base/log.h"
#include "engine/engine.h"

namespace halfbyte {
namespace {

// How long a step waits for new masks, as a share of a recent long step. A device that was given
// the step ahead is busy meanwhile.
constexpr double kMaskPatience = 0.1;
constexpr double kMaskPatienceAhead = 0.5;
constexpr double kLeastMaskSeconds = 1e-3;
constexpr double kStepFade = 0.9;

/// While all who run wait for masks, those in the queue age by a step in this time.
constexpr std::chrono::milliseconds kIdleStep{10};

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

/// What a busy engine logs every few seconds. `drafts` counts those since the last line.
std::string stats_line(const Throughput::Rates& rates, const SchedulerStats& load,
                       const DraftCounts& drafts, const Capacity& capacity) {
    std::string text = fmt::format(
        "prefill {:.1f} tok/s, decode {:.1f} tok/s, {} running, {} queued, KV cache {:.0f}% used",
        rates.read, rates.generated, load.running, load.queued,
        100.0 * load.used_pages / capacity.pages);
    if (capacity.speculation.method == DraftMethod::none || drafts.steps == 0) {
        return text;
    }
    text += fmt::format(", accept length {:.2f}", drafts.accept_length());
    for (int index = 0; index < drafts.deepest(); ++index) {
        text += fmt::format("{} {:.0f}%", index == 0 ? ", by depth" : "",
                            100 * drafts.accept_rate(index));
    }
    return text;
}

}  // namespace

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
        wait_for_work(lock);
    }
}

void Engine::wait_for_work(Lock& lock) {
    lock.unlock();
    {
        std::unique_lock state_lock(state_mutex_);
        const auto has_work = [this] {
            return !inbox_.arrivals.empty() || !inbox_.cancellations.empty() || inbox_.has_masks ||
                   inbox_.stopping;
        };
        if (load_.queued > 0) {
            wake_.wait_for(state_lock, kIdleStep, has_work);
        } else {
            wake_.wait(state_lock, has_work);
        }
    }
    lock.lock();
    if (requests_.empty()) {
        reported_ = Clock::now();
    }
}

/// Returns whether the engine is to stop.
bool Engine::read_inbox() {
    Inbox inbox;
    {
        const std::lock_guard state_lock(state_mutex_);
        inbox = std::exchange(inbox_, {.stopping = inbox_.stopping});
    }

    for (Arrival& arrival : inbox.arrivals) {
        Request& request = arrival.submission.request;
        const auto listener = std::make_shared<Listener>(std::move(arrival.submission.listener));
        for (int choice = 0; choice < request.choices; ++choice) {
            const int unread = choice == 0 ? arrival.unread() : 0;
            requests_.emplace_hint(requests_.end(), id_of_choice(arrival.first, choice),
                                   RequestState{listener, request.tenant, arrival.time, unread});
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
        const std::lock_guard state_lock(state_mutex_);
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
        const std::lock_guard state_lock(state_mutex_);
        step_start_ = now;
    }
    publish();
    if (!plan) {
        ensure(!in_flight_.empty() || scheduler_.stats().running > 0 || requests_.empty(),
               "a request that waits alone is admitted");
        executor_->rest();
        return false;
    }

    for (const PlanEntry& entry : plan->entries) {
        RequestState& state = requests_.at(entry.request);
        state.started = state.started.value_or(now);
        if (const int unread = std::max(entry.prompt_length - entry.end(), 0);
            unread != state.unread) {
            const std::lock_guard state_lock(state_mutex_);
            gate_.read(state.tenant, std::exchange(state.unread, unread), unread);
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

    const Throughput::Step work = Throughput::measure(in_flight_.front(), output, *step_start_);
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
    const std::lock_guard state_lock(state_mutex_);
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
    for (const auto& [request, state] : requests_) {
        end(request, finish);
    }
}

/// Lets other threads see the scheduler's state.
void Engine::publish() {
    const SchedulerStats load = scheduler_.stats();
    const std::lock_guard state_lock(state_mutex_);
    load_ = load;
    load_.queued += inbox_.requests;
    load_.queued_tokens += inbox_.tokens;
    published_failure_ = failure_;

    for (const Update& update : updates_) {
        if (update.finish) {
            const RequestState& state = requests_.at(update.request);
            gate_.close(state.tenant, state.unread);
        }
    }
}

void Engine::deliver(Lock& lock) {
    publish();

    // What a listener owns may call the engine, even as it is destroyed.
    lock.unlock();
    for (Update& update : std::exchange(updates_, {})) {
        const auto entry = requests_.find(update.request);
        const RequestState& state = entry->second;
        const bool last = update.finish.has_value();
        const std::chrono::duration<double> queued =
            state.started.value_or(Clock::now()) - state.submitted;
        try {
            (*state.listener)(std::move(update), queued.count());
        } catch (const std::exception& error) {
            log_error("a request is cancelled because its listener failed: {}", error.what());
            cancel(entry->first);
        }
        if (last) {
            requests_.erase(entry);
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
    std::unique_lock state_lock(state_mutex_);
    const Throughput::Rates rates = throughput_.rates(now);
    state_lock.unlock();
    const SchedulerStats load = scheduler_.stats();
    const DraftCounts drafts = load.drafts - std::exchange(reported_drafts_, load.drafts);

    // A slow terminal must not hold up the threads that submit.
    lock.unlock();
    log_info("{}{}", options_.log_prefix, stats_line(rates, load, drafts, capacity_));
    lock.lock();
}

}  // namespace halfbyte
