#pragma once

#include <mutex>

namespace halfbyte {

/// A thread that lets go and locks again at once cannot keep out one that waits.
class FairMutex {
public:
    void lock() {
        const std::lock_guard next(turnstile_);
        mutex_.lock();
    }

    void unlock() { mutex_.unlock(); }

private:
    std::mutex turnstile_;
    std::mutex mutex_;
};

}  // namespace halfbyte
