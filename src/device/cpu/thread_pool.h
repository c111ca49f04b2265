#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/function_ref.h"

namespace halfbyte {

/// Shares numbered tasks among the caller and `threads - 1` workers.
///
/// Each thread gets a stretch of the tasks and takes them in rising order, so it reads memory in
/// one stream and contends for no counter. One that is done takes from the ends of the others'. A
/// run waits for its tasks, not for the workers, so one that has lost its core delays nobody by
/// more than the task that it holds.
class ThreadPool {
public:
    using Task = FunctionRef<void(int task, int thread)>;

    explicit ThreadPool(int threads);
    ~ThreadPool();

    int threads() const { return static_cast<int>(shares_.size()); }

    /// Rethrows the first exception once all tasks have ended.
    void run(int tasks, Task task);

private:
    /// A thread's unclaimed tasks.
    class alignas(64) Share {
    public:
        void assign(int first, int end);
        bool empty() const;
        std::optional<int> claim(bool from_front);

    private:
        std::atomic<std::uint64_t> range_ = 0;  // the end, above the first
    };

    void serve(int thread);
    void work(int thread, int most_empty);
    int drain(Share& share, int thread);
    void wait_for_work(const Share& share);
    void wake_sleepers();

    const Task* task_ = nullptr;
    std::vector<Share> shares_;
    alignas(64) std::atomic<int> unfinished_ = 0;

    alignas(64) std::atomic<int> sleepers_ = 0;
    std::atomic<int> wake_calls_ = 0;
    std::atomic<bool> stopping_ = false;

    std::mutex failure_mutex_;
    std::exception_ptr failure_;
    std::vector<std::jthread> workers_;
};

}  // namespace halfbyte
