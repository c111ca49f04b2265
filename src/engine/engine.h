#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "engine/executor.h"
#include "engine/throughput.h"
#include "engine/wait_forecast.h"
#include "schedule/scheduler.h"

namespace halfbyte {

struct EngineOptions {
    bool prefix_cache = true;
    int max_queued = 1024;        // open requests beyond those that may run
    double max_wait_seconds = 0;  // predicted for a first token; 0 is no limit
    std::string log_prefix;
};

struct EngineStats {
    int running = 0;
    int queued = 0;
    std::int64_t queued_tokens = 0;
    int used_pages = 0;    // held by requests
    int cached_pages = 0;  // held by the prefix cache alone
    std::int64_t steps = 0;
    std::int64_t preemptions = 0;
    DraftCounts drafts;
    double tokens_per_second = 0;  // generated, over the last few seconds
    int untuned_shapes = 0;
    double step_seconds = 0;             // that the step under way has taken so far
    std::optional<std::string> failure;  // once a step has failed or a rank is lost
};

class QueueFull : public Error {
public:
    QueueFull(const std::string& message, double seconds)
        : Error(message), retry_after_seconds(seconds) {}

    double retry_after_seconds;  // predicted; 0 if there is nothing to go by
};

/// The thread that joins the scheduler to an executor. Every method is thread-safe.
class Engine {
public:
    /// Runs on the engine's thread, so it must not block. `queue_seconds` is how long the request
    /// waited for its first step. The last call has `finish` set, after a cancellation too.
    using Listener = std::function<void(Update update, double queue_seconds)>;

    struct Submission {
        Request request;
        Listener listener;
    };

    Engine(std::unique_ptr<Executor> executor, EngineOptions options);

    /// Waits for the step under way, and cancels the open requests.
    ~Engine();

    /// Takes all or none: throws QueueFull, or Error for a request that `capacity` cannot hold.
    /// An idle engine takes any number. One that has failed ends each with `Finish::error`.
    std::vector<RequestId> submit(std::vector<Submission> submissions);

    /// Throws QueueFull if `submit` would refuse even the smallest request.
    void check_room() const;

    /// Does nothing for a request that has finished.
    void cancel(RequestId request);

    /// As `Scheduler::flush_cache`.
    int flush_cache();

    const Capacity& capacity() const { return capacity_; }

    /// By the time a listener hears `finish`, these no longer count its request.
    EngineStats stats() const;

    ReplicaOffer offer(const ScopedTokens& prompt) const;
    std::vector<std::int64_t> expert_load() const { return executor_->expert_load(); }

private:
    using Clock = Throughput::Clock;
    using Lock = std::unique_lock<std::mutex>;

    struct Client {
        Listener listener;
        Clock::time_point submitted;
        int unread = 0;  // tokens of its prompt that no step has been given, and the cache lacked
        std::optional<Clock::time_point> started;
    };

    std::vector<int> count_unread(const std::vector<Submission>& submissions) const;
    void check_room(int requests, int first_unread) const;

    void loop();
    void step(Lock& lock);
    bool start_step(Lock& lock);
    std::vector<Update> finish_step(Lock& lock);
    std::vector<Update> abandon_steps();
    std::vector<Update> take_cancellations();
    std::vector<Update> end_all(Finish finish);
    void deliver(Lock& lock, std::vector<Update> updates);
    void report(Lock& lock);

    const std::unique_ptr<Executor> executor_;
    const Capacity capacity_;
    const EngineOptions options_;

    // The mutex guards all below. It is let go while the executor or a listener runs.
    mutable std::mutex mutex_;
    std::condition_variable wake_;
    Scheduler scheduler_;
    std::map<RequestId, Client> clients_;  // only the engine's thread erases or changes one
    std::vector<RequestId> cancellations_;
    std::deque<Plan> in_flight_;
    std::optional<std::string> failure_;
    bool stopping_ = false;
    std::optional<Clock::time_point> step_start_;
    Throughput throughput_;
    WaitForecast forecast_;
    Clock::time_point reported_ = Clock::now();
    DraftCounts reported_drafts_;

    std::thread thread_;
};

}  // namespace halfbyte
