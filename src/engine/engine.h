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
#include <utility>
#include <vector>

#include "base/fair_mutex.h"
#include "engine/executor.h"
#include "engine/mask_pool.h"
#include "engine/queue_gate.h"
#include "engine/throughput.h"
#include "scheduler/scheduler.h"

namespace halfbyte {

struct EngineOptions {
    bool prefix_cache = true;
    int max_queued = 1024;        // open requests beyond those that may run
    double max_wait_seconds = 0;  // predicted for a first token; 0 is no limit
    std::string log_prefix;
};

struct EngineStats : SchedulerStats {
    double tokens_per_second = 0;  // generated, over the last few seconds
    int untuned_shapes = 0;
    double step_seconds = 0;             // that the step under way has taken so far
    std::optional<std::string> failure;  // once a step has failed or a rank is lost
};

/// The thread that joins the scheduler to an executor. Every method is thread-safe.
///
/// `check_room`, `cancel` and `stats` never wait for the scheduler, so an I/O thread may call them.
class Engine {
public:
    /// Runs on the engine's thread, so it must not block. `queue_seconds` is how long the request
    /// waited for its first step. Each choice's last call has `finish` set, even if cancelled.
    using Listener = std::function<void(Update update, double queue_seconds)>;

    struct Submission {
        Request request;
        Listener listener;
    };

    Engine(std::unique_ptr<Executor> executor, EngineOptions options);

    /// Waits for the step under way, and cancels the open requests.
    ~Engine();

    /// Takes all or none: throws QueueFull, or Error for a request that `capacity` cannot hold.
    /// An idle engine takes any number. One that has failed ends each with `Finish::error`. All
    /// are of one tenant. Returns the id of each one's first choice.
    std::vector<RequestId> submit(std::vector<Submission> submissions);

    /// Throws QueueFull if `submit` would refuse even the smallest request.
    void check_room(const std::string& tenant) const;

    /// So many choices, from `first`. Does nothing for one that has finished.
    void cancel(RequestId first, int choices = 1);

    /// As `Scheduler::flush_cache`.
    int flush_cache();

    const Capacity& capacity() const { return capacity_; }

    /// By the time a listener hears `finish`, these no longer count its request.
    EngineStats stats() const;

    /// What the prefix cache has of a prompt.
    CachedPrefix peek(const ScopedTokens& prompt) const;

    /// With that prefix, and the present load.
    ReplicaOffer offer(const CachedPrefix& prefix) const;

    std::vector<std::int64_t> expert_load() const { return executor_->expert_load(); }

private:
    using Clock = Throughput::Clock;
    using Lock = std::unique_lock<FairMutex>;

    struct Arrival {
        Submission submission;
        RequestId first{};
        int cached_tokens = 0;
        Clock::time_point time;

        int unread() const;
    };

    /// What other threads have left for the engine's.
    struct Inbox {
        std::vector<Arrival> arrivals;
        std::vector<std::pair<RequestId, int>> cancellations;
        bool has_masks = false;
        bool stopping = false;

        int requests = 0;  // of the arrivals
        std::int64_t tokens = 0;
    };

    /// One for each choice.
    struct RequestState {
        std::shared_ptr<Listener> listener;
        std::string tenant;
        Clock::time_point submitted;
        int unread = 0;  // tokens of its prompt that no step has been given, and the cache lacked
        std::optional<Clock::time_point> started;
    };

    void loop();
    void wait_for_work(Lock& lock);
    bool read_inbox();
    void take_masks(Lock& lock);
    bool step(Lock& lock);
    bool start_step(Lock& lock);
    void finish_step(Lock& lock);
    void abandon_steps();
    void end(RequestId request, Finish finish);
    void end_all(Finish finish);
    void publish();
    void deliver(Lock& lock);
    void report(Lock& lock);

    const std::unique_ptr<Executor> executor_;
    const Capacity capacity_;
    const EngineOptions options_;

    // Held only briefly, and never while another lock is taken
    mutable std::mutex state_mutex_;
    std::condition_variable wake_;
    Inbox inbox_;
    std::uint64_t submitted_ = 0;
    QueueGate gate_;
    SchedulerStats load_;  // as the engine's thread last saw it, with the arrivals since
    Throughput throughput_;
    std::optional<Clock::time_point> step_start_;
    std::optional<std::string> published_failure_;

    // The engine's thread holds it, but not while it waits or an executor or a listener runs.
    mutable FairMutex scheduler_mutex_;
    Scheduler scheduler_;

    // For the engine's thread alone
    std::map<RequestId, RequestState> requests_;
    std::deque<StepPlan> in_flight_;
    std::vector<Update> updates_;  // to deliver
    std::optional<std::string> failure_;
    double long_step_seconds_ = 0;
    Clock::time_point reported_ = Clock::now();
    DraftCounts reported_drafts_;
    MaskPool masks_;

    std::thread thread_;
};

}  // namespace halfbyte
