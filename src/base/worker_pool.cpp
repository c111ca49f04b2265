#include "base/worker_pool.h"

#include <unistd.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace halfbyte {
namespace {

/// Such a thread gets about a tenth of a core that another wants too.
constexpr int kBackgroundNiceness = 10;

}  // namespace

WorkerPool::WorkerPool(int threads, Priority priority) : idle_(threads) {
    for (int i = 0; i < threads; ++i) {
        threads_.emplace_back([this, priority] {
            if (priority == Priority::background) {
                std::ignore = nice(kBackgroundNiceness);  // Linux keeps one for each thread.
            }
            work();
        });
    }
}

WorkerPool::~WorkerPool() {
    stop();
}

void WorkerPool::post(std::function<void()> task, const std::string& client) {
    std::unique_lock lock(mutex_);
    if (!stopped_) {
        const auto entry = clients_.try_emplace(client).first;
        entry->second.tasks.push_back(std::move(task));
        line_up(entry);
        unlock_and_wake(lock);
    }
}

void WorkerPool::stop() {
    {
        const std::lock_guard lock(mutex_);
        stopped_ = true;
    }
    changed_.notify_all();
    threads_.clear();

    // No other thread touches them any more.
    line_.clear();
    clients_.clear();
}

void WorkerPool::work() {
    std::unique_lock lock(mutex_);
    while (true) {
        changed_.wait(lock, [this] {
            is_waking_ = false;
            return stopped_ || next_in_line() != line_.end();
        });
        if (stopped_) {
            return;
        }
        const Line::iterator next = next_in_line();
        const Clients::iterator client = *next;
        line_.erase(next);
        Work& own = client->second;
        std::function<void()> task = std::move(own.tasks.front());
        own.tasks.pop_front();
        own.in_line = false;
        ++own.running;
        --idle_;
        line_up(client);

        // What the task holds may post another as it is destroyed.
        unlock_and_wake(lock);
        std::exchange(task, nullptr)();
        lock.lock();

        --own.running;
        ++idle_;
        if (own.running == 0 && own.tasks.empty()) {
            clients_.erase(client);
        }
    }
}

/// One thread is woken at a time, and wakes the next, so posting a task for each stream of a step
/// costs the engine's thread little.
void WorkerPool::unlock_and_wake(std::unique_lock<std::mutex>& lock) {
    const bool wakes = next_in_line() != line_.end() && !std::exchange(is_waking_, true);
    lock.unlock();
    if (wakes) {
        changed_.notify_one();
    }
}

WorkerPool::Line::iterator WorkerPool::next_in_line() {
    return std::ranges::find_if(
        line_, [this](Clients::iterator client) { return client->second.running < idle_; });
}

void WorkerPool::line_up(Clients::iterator client) {
    Work& own = client->second;
    if (!own.in_line && !own.tasks.empty()) {
        own.in_line = true;
        line_.push_back(client);
    }
}

}  // namespace halfbyte
