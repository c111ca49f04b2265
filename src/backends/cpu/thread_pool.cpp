#include "backends/cpu/thread_pool.h"

#include <chrono>
#include <utility>

namespace halfbyte {
namespace {

// Longer than the gap between two steps, so that a busy engine's workers never sleep.
constexpr std::chrono::milliseconds kIdleBeforeSleep{2};

/// Spins briefly. If that is not enough, offers the core to whoever else wants it.
template <class Condition>
bool spin_until(const Condition& holds) {
    for (int spin = 0; spin < 256; ++spin) {
        if (holds()) {
            return true;
        }
        __builtin_ia32_pause();
    }
    std::this_thread::yield();
    return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
    try {
        for (int thread = 1; thread < threads; ++thread) {
            workers_.emplace_back([this, thread] { serve(thread); });
        }
    } catch (...) {
        stopping_ = true;
        wake_sleepers();
        throw;
    }
}

ThreadPool::~ThreadPool() {
    stopping_ = true;
    wake_sleepers();
}

void ThreadPool::run(int tasks, Task task) {
    if (tasks == 1 || workers_.empty()) {
        for (int index = 0; index < tasks; ++index) {
            task(index, 0);
        }
        return;
    }

    task_ = &task;
    tasks_ = tasks;
    unfinished_ = tasks;
    unclaimed_ = tasks;
    wake_sleepers();

    work(0);
    while (!spin_until([this] { return unfinished_ == 0; })) {
    }
    if (failure_) {
        std::rethrow_exception(std::exchange(failure_, nullptr));
    }
}

void ThreadPool::serve(int thread) {
    while (!stopping_) {
        work(thread);
        wait_for_work();
    }
}

// A claim keeps its run from ending, so `task_` and `tasks_` are stable for whoever holds one.
void ThreadPool::work(int thread) {
    int finished = 0;
    for (int left = unclaimed_--; left > 0; left = unclaimed_--) {
        try {
            (*task_)(tasks_ - left, thread);
        } catch (...) {
            const std::scoped_lock lock(failure_mutex_);
            failure_ = failure_ ? failure_ : std::current_exception();
        }
        ++finished;
    }
    unfinished_ -= finished;
}

void ThreadPool::wait_for_work() {
    const auto wanted = [this] { return unclaimed_ > 0 || stopping_; };
    const auto bedtime = std::chrono::steady_clock::now() + kIdleBeforeSleep;
    while (!spin_until(wanted)) {
        if (std::chrono::steady_clock::now() > bedtime) {
            const int calls = wake_calls_;
            ++sleepers_;
            if (!wanted()) {
                wake_calls_.wait(calls);
            }
            --sleepers_;
            return;
        }
    }
}

void ThreadPool::wake_sleepers() {
    if (sleepers_ > 0) {
        ++wake_calls_;
        wake_calls_.notify_all();
    }
}

}  // namespace halfbyte
