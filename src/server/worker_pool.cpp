#include "server/worker_pool.h"

#include <utility>

namespace halfbyte {

WorkerPool::WorkerPool(int threads) : most_for_one_(threads - 1) {
    for (int i = 0; i < threads; ++i) {
        threads_.emplace_back([this] { work(); });
    }
}

WorkerPool::~WorkerPool() {
    stop();
}

void WorkerPool::post(std::function<void()> task, const std::string& client) {
    const std::lock_guard lock(mutex_);
    if (!stopped_) {
        const auto entry = clients_.try_emplace(client).first;
        entry->second.tasks.push_back(std::move(task));
        line_up(entry);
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
        changed_.wait(lock, [this] { return stopped_ || !line_.empty(); });
        if (stopped_) {
            return;
        }
        const Clients::iterator client = line_.front();
        line_.pop_front();
        Work& own = client->second;
        std::function<void()> task = std::move(own.tasks.front());
        own.tasks.pop_front();
        own.in_line = false;
        ++own.running;
        line_up(client);

        // What the task holds may post another as it is destroyed.
        lock.unlock();
        std::exchange(task, nullptr)();
        lock.lock();

        --own.running;
        line_up(client);
        if (own.running == 0 && own.tasks.empty()) {
            clients_.erase(client);
        }
    }
}

void WorkerPool::line_up(Clients::iterator client) {
    Work& own = client->second;
    if (!own.in_line && !own.tasks.empty() && own.running < most_for_one_) {
        own.in_line = true;
        line_.push_back(client);
        changed_.notify_one();
    }
}

}  // namespace halfbyte
