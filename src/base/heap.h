#pragma once

// Makes glibc return a server's freed memory to the system.

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstddef>

namespace halfbyte {

/// Left alone, glibc raises these thresholds to the size of the largest body or answer so far, and
/// each thread then keeps that much for good.
inline void give_back_large_buffers() {
    constexpr int kLargeBytes = 512 << 10;
    mallopt(M_MMAP_THRESHOLD, kLargeBytes);
    mallopt(M_TRIM_THRESHOLD, kLargeBytes);
}

/// glibc keeps the free pages that lie between live blocks, so the RSS would creep up with each
/// record burst. Giving them back takes a few milliseconds.
class HeapTrimmer {
public:
    /// It is also due once requests have given back much of what they `held`.
    void trim_if_due(std::size_t held) {
        most_held_ = std::max(most_held_, held);
        if (const auto now = std::chrono::steady_clock::now();
            now >= due_ || most_held_ - held >= kFreedBytes) {
            malloc_trim(0);
            due_ = now + kInterval;
            most_held_ = held;
        }
    }

private:
    static constexpr std::chrono::seconds kInterval{5};
    static constexpr std::size_t kFreedBytes = 32 << 20;

    std::size_t most_held_ = 0;
    std::chrono::steady_clock::time_point due_;
};

}  // namespace halfbyte
