#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace halfbyte {

/// Threads that start each client's tasks in the order posted. Clients take turns, and none gets
/// the last thread, so a newcomer seldom waits. A task must not throw.
class WorkerPool {
public:
    /// At least two threads.
    explicit WorkerPool(int threads);
    ~WorkerPool();

    void post(std::function<void()> task, const std::string& client = {});

    /// Waits for the tasks that have begun, and drops the rest and any posted later.
    void stop();

private:
    struct Work {
        std::deque<std::function<void()>> tasks;
        int running = 0;
        bool in_line = false;
    };
    using Clients = std::map<std::string, Work>;

    void work();
    void line_up(Clients::iterator client);

    int most_for_one_;
    std::mutex mutex_;
    std::condition_variable changed_;
    Clients clients_;
    std::deque<Clients::iterator> line_;  // of those who have a task that may start
    bool stopped_ = false;
    std::vector<std::jthread> threads_;
};

}  // namespace halfbyte
