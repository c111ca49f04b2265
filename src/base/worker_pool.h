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

/// Threads that start each client's tasks in the order posted. Clients take turns, and none takes a
/// thread once it has as many as are idle, so a newcomer seldom waits. A task must not throw.
class WorkerPool {
public:
    /// Long work that a client asks for is `background`: it yields its core to the model's steps.
    enum class Priority { normal, background };

    explicit WorkerPool(int threads, Priority priority = Priority::normal);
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
    using Line = std::deque<Clients::iterator>;

    void work();
    void unlock_and_wake(std::unique_lock<std::mutex>& lock);
    Line::iterator next_in_line();
    void line_up(Clients::iterator client);

    std::mutex mutex_;
    std::condition_variable changed_;
    Clients clients_;
    Line line_;  // of those who have a task to start
    int idle_;
    bool is_waking_ = false;  // a thread is about to look at the line
    bool stopped_ = false;
    std::vector<std::jthread> threads_;
};

}  // namespace halfbyte
