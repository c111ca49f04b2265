#include "engine/queue_gate.h"

#include <algorithm>
#include <numeric>

namespace halfbyte {

void QueueGate::check(const std::string& tenant, int requests, int unread,
                      const SchedulerStats& load) const {
    if (open_ == 0) {
        return;
    }
    const Account none;
    const auto found = accounts_.find(tenant);
    const Account& own = found != accounts_.end() ? found->second : none;
    const int tenants = static_cast<int>(accounts_.size()) + (own.open == 0 ? 1 : 0);

    const int most = limits_.max_running + limits_.max_queued;
    const int share = std::max(most / tenants, 1);
    if (const int excess = std::min(open_ - most, own.open - share) + requests; excess > 0) {
        throw QueueFull(
            fmt::format("the queue is full: at most {} requests may wait (--max-queued-requests)",
                        limits_.max_queued),
            forecast_.seconds_to_finish(excess));
    }
    if (limits_.max_wait_seconds <= 0) {
        return;
    }

    const double wait = std::max(forecast_.seconds_to_read(tokens_ahead(own, unread)),
                                 forecast_.seconds_to_finish(endings_ahead(own, tenants, load)));
    const double total = wait + forecast_.seconds_to_read(unread);

    // With nobody ahead, a long prompt would do no better later.
    if (wait > 0 && total > limits_.max_wait_seconds) {
        throw QueueFull(fmt::format("the first token would take about {:.1f} s, and the limit is "
                                    "{:g} s (--max-predicted-ttft)",
                                    total, limits_.max_wait_seconds),
                        std::min(wait, total - limits_.max_wait_seconds));
    }
}

/// The tokens of other prompts that the scheduler would read before this one's last.
std::int64_t QueueGate::tokens_ahead(const Account& own, int unread) const {
    if (unread == 0) {
        return 0;
    }
    const auto sum = [](auto first, auto last) { return std::reduce(first, last, std::int64_t{}); };

    // A short prompt waits for the shorter ones, and they all share their rows with the oldest.
    std::int64_t of_own = sum(own.unread.begin(), own.unread.end());
    if (!own.unread.empty() && unread <= *own.unread.rbegin() / 2) {
        const std::int64_t shorter = sum(own.unread.begin(), own.unread.upper_bound(unread));
        of_own = std::min(of_own, 2 * shorter + unread);
    }

    std::int64_t all = of_own;
    for (const auto& [name, other] : accounts_) {
        if (&other != &own) {
            all += std::min(sum(other.unread.begin(), other.unread.end()), of_own + unread);
        }
    }
    return all;
}

/// How many requests must end before this one has a request slot and pages.
int QueueGate::endings_ahead(const Account& own, int tenants, const SchedulerStats& load) const {
    const int in_order = load.crowded ? load.queued + 1 : open_ + 1 - limits_.max_running;
    const int by_share = tenants * (own.open + 1 - limits_.max_running / tenants);
    return std::max(tenants > 1 ? std::min(in_order, by_share) : in_order, 0);
}

void QueueGate::open(const std::string& tenant, int requests, int unread) {
    accounts_[tenant].open += requests;
    open_ += requests;
    read(tenant, 0, unread);
}

void QueueGate::read(const std::string& tenant, int unread_before, int unread) {
    std::multiset<int>& prompts = accounts_.at(tenant).unread;
    if (unread_before > 0) {
        prompts.erase(prompts.find(unread_before));
    }
    if (unread > 0) {
        prompts.insert(unread);
    }
}

void QueueGate::close(const std::string& tenant, int unread) {
    read(tenant, unread, 0);
    --open_;
    if (--accounts_.at(tenant).open == 0) {
        accounts_.erase(tenant);
    }
}

}  // namespace halfbyte
