#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "base/error.h"
#include "engine/wait_forecast.h"
#include "scheduler/scheduler.h"

namespace halfbyte {

class QueueFull : public Error {
public:
    QueueFull(const std::string& message, double seconds)
        : Error(message), retry_after_seconds(seconds) {}

    double retry_after_seconds;  // predicted; 0 if there is nothing to go by
};

/// Counts each tenant's open requests, and decides whether it may add more.
///
/// A tenant is refused for a full queue only if it would pass its equal share. What was taken is
/// never put out again, so the queue may then be over its limit until the others' requests end.
class QueueGate {
public:
    struct Limits {
        int max_running = 0;
        int max_queued = 0;
        double max_wait_seconds = 0;  // 0 is no limit
    };

    explicit QueueGate(const Limits& limits) : limits_(limits) {}

    /// Throws QueueFull. `unread` is how many tokens the first of them must read, or 0 if that is
    /// not known yet.
    void check(const std::string& tenant, int requests, int unread,
               const SchedulerStats& load) const;

    /// `unread` is of the first; the others are its choices.
    void open(const std::string& tenant, int requests, int unread);
    void read(const std::string& tenant, int unread_before, int unread);
    void close(const std::string& tenant, int unread);

    void observe(const WaitForecast::Step& step) { forecast_.observe(step); }
    int open_requests() const { return open_; }

private:
    struct Account {
        int open = 0;
        std::multiset<int> unread;  // of each prompt that is still being read
    };

    std::int64_t tokens_ahead(const Account& own, int unread) const;
    int endings_ahead(const Account& own, int tenants, const SchedulerStats& load) const;

    Limits limits_;
    std::map<std::string, Account> accounts_;
    int open_ = 0;
    WaitForecast forecast_;
};

}  // namespace halfbyte
