#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace halfbyte {

/// Threads that start tasks in the order posted. A task must not throw.
class WorkerPool {
public:
    explicit WorkerPool(int threads);
    ~WorkerPool();

    void post(std::function<void()> task);

    /// Waits for the tasks that have begun, and drops the rest and any posted later.
    void stop();

private:
    /// Blocks. Empty once stopped.
    std::function<void()> next_task();

    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<std::function<void()>> tasks_;
    bool stopped_ = false;
    std::vector<std::jthread> threads_;
};

}  // namespace halfbyte
