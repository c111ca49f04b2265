#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/function_ref.h"

namespace halfbyte {

/// Shares numbered tasks among the caller and `threads - 1` workers. A run waits for its tasks, not
/// for the workers, so one that has lost its core while idle delays nobody.
class ThreadPool {
public:
    using Task = FunctionRef<void(int task, int thread)>;

    explicit ThreadPool(int threads);
    ~ThreadPool();

    int threads() const { return static_cast<int>(workers_.size()) + 1; }

    /// Starts the tasks in rising order. Rethrows the first exception once all have ended.
    void run(int tasks, Task task);

private:
    void serve(int thread);
    void work(int thread);
    void wait_for_work();
    void wake_sleepers();

    const Task* task_ = nullptr;
    int tasks_ = 0;
    alignas(64) std::atomic<int> unclaimed_ = 0;
    alignas(64) std::atomic<int> unfinished_ = 0;

    alignas(64) std::atomic<int> sleepers_ = 0;
    std::atomic<int> wake_calls_ = 0;
    std::atomic<bool> stopping_ = false;

    std::mutex failure_mutex_;
    std::exception_ptr failure_;
    std::vector<std::jthread> workers_;
};

}  // namespace halfbyte
