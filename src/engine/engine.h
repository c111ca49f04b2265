#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "base/error.h"
#include "engine/executor.h"

namespace halfbyte {

struct EngineOptions {
    bool prefix_cache = true;
    int max_queued = 1024;
};

struct EngineStats {
    int running = 0;
    int queued = 0;
    int used_pages = 0;    // held by requests
    int cached_pages = 0;  // held by the prefix cache alone
    std::int64_t steps = 0;
    std::int64_t preemptions = 0;
    double tokens_per_second = 0;  // generated, over the last few seconds
    bool healthy = true;           // false once a step has failed
};

class QueueFull : public Error {
public:
    using Error::Error;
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
    ~Engine();

    /// Takes all or none: throws QueueFull, or Error for a request that `capacity` cannot hold.
    std::vector<RequestId> submit(std::vector<Submission> submissions);

    /// Does nothing for a request that has finished.
    void cancel(RequestId request);

    const Capacity& capacity() const;
    EngineStats stats() const;
};

}  // namespace halfbyte
