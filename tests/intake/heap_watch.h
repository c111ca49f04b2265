#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace halfbyte {

/// Counts what its thread allocates while it lives, with the allocator's overhead.
class HeapWatch {
public:
    HeapWatch();
    HeapWatch(const HeapWatch&) = delete;
    HeapWatch& operator=(const HeapWatch&) = delete;
    ~HeapWatch();

    std::int64_t held = 0;
    std::int64_t peak = 0;
    std::int64_t allocations = 0;

    /// Runs after each allocation, and must not allocate.
    std::function<void()> on_allocation = [] {};
};

}  // namespace halfbyte
