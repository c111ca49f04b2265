#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/error.h"

namespace halfbyte {

/// Raised by the first failure of any rank, whose cause it keeps. It ends every wait for another
/// rank. Thread-safe.
class AbortFlag {
public:
    void raise(std::string cause) {
        const std::lock_guard lock(mutex_);
        if (!raised_) {
            cause_ = std::move(cause);
            raised_ = true;
        }
    }

    std::optional<std::string> cause() const {
        return raised_ ? std::optional(cause_) : std::nullopt;
    }

    void throw_if_raised() const {
        if (raised_) {
            throw Error(cause_);
        }
    }

    /// Polls, offering the core to others, since there may be more ranks than cores. A long wait
    /// sleeps for a small share of itself.
    template <class Condition>
    void wait_until(const Condition& holds) const {
        using namespace std::chrono_literals;
        using Clock = std::chrono::steady_clock;

        for (const Clock::time_point start = Clock::now(); throw_if_raised(), !holds();) {
            if (const Clock::duration waited = Clock::now() - start; waited < 5ms) {
                std::this_thread::yield();
            } else {
                std::this_thread::sleep_for(std::min<Clock::duration>(waited / 200, 1ms));
            }
        }
    }

private:
    std::mutex mutex_;
    std::string cause_;
    std::atomic<bool> raised_ = false;
};

}  // namespace halfbyte
