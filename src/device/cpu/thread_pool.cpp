#include "device/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace halfbyte {
namespace {

// Longer than the gap between two steps, so that a busy engine's workers never sleep.
constexpr std::chrono::milliseconds kIdleBeforeSleep{2};

// A worker stops looking for more once this many neighbours in a row have none. Only the caller
// looks at all, so the search does not grow with the square of the threads.
constexpr int kNeighbours = 8;

void relax() {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    asm volatile("yield");
#endif
}

/// Spins briefly. If that is not enough, offers the core to whoever else wants it.
template <class Condition>
bool spin_until(const Condition& holds) {
    for (int spin = 0; spin < 256; ++spin) {
        if (holds()) {
            return true;
        }
        relax();
    }
    std::this_thread::yield();
    return false;
}

}  // namespace

void ThreadPool::Share::assign(int first, int end) {
    range_.store(std::uint64_t{static_cast<std::uint32_t>(end)} << 32 | first,
                 std::memory_order_release);
}

bool ThreadPool::Share::empty() const {
    const std::uint64_t range = range_;
    return static_cast<std::uint32_t>(range) == range >> 32;
}

std::optional<int> ThreadPool::Share::claim(bool from_front) {
    std::uint64_t range = range_;
    while (static_cast<std::uint32_t>(range) < range >> 32) {
        const std::uint64_t rest = from_front ? range + 1 : range - (std::uint64_t{1} << 32);
        if (range_.compare_exchange_weak(range, rest)) {
            return static_cast<int>(from_front ? range : rest >> 32);
        }
    }
    return std::nullopt;
}

ThreadPool::ThreadPool(int threads) : shares_(threads) {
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
    if (tasks <= 1 || workers_.empty()) {
        for (int index = 0; index < tasks; ++index) {
            task(index, 0);
        }
        return;
    }

    task_ = &task;
    unfinished_ = tasks;
    const std::int64_t sharers = std::min(tasks, threads());
    for (std::int64_t thread = 0; thread < sharers; ++thread) {
        shares_[thread].assign(static_cast<int>(thread * tasks / sharers),
                               static_cast<int>((thread + 1) * tasks / sharers));
    }
    wake_sleepers();

    work(0, threads());
    while (!spin_until([this] { return unfinished_ == 0; })) {
    }
    if (failure_) {
        std::rethrow_exception(std::exchange(failure_, nullptr));
    }
}

void ThreadPool::serve(int thread) {
    while (!stopping_) {
        work(thread, kNeighbours);
        wait_for_work(shares_[thread]);
    }
}

void ThreadPool::work(int thread, int most_empty) {
    int finished = 0;
    for (int step = 0, empty = 0; step < threads() && empty < most_empty; ++step) {
        const int more = drain(shares_[(thread + step) % threads()], thread);
        empty = more > 0 ? 0 : empty + 1;
        finished += more;
    }
    if (finished > 0) {
        unfinished_ -= finished;
    }
}

// A claim keeps its run from ending, so `task_` is stable for whoever holds one.
int ThreadPool::drain(Share& share, int thread) {
    int finished = 0;
    while (const std::optional<int> task = share.claim(&share == &shares_[thread])) {
        try {
            (*task_)(*task, thread);
        } catch (...) {
            const std::scoped_lock lock(failure_mutex_);
            failure_ = failure_ ? failure_ : std::current_exception();
        }
        ++finished;
    }
    return finished;
}

void ThreadPool::wait_for_work(const Share& share) {
    const auto wanted = [&] { return !share.empty() || stopping_; };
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
    // Not a plain read: a worker that is falling asleep must see the tasks, or be seen here.
    if (sleepers_.fetch_add(0) > 0) {
        ++wake_calls_;
        wake_calls_.notify_all();
    }
}

}  // namespace halfbyte
