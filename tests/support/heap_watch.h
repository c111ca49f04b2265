#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace halfbyte {

/// Counts what its thread allocates while it lives, with the allocator's overhead. Its source
/// file replaces operator new, so only the test programs that need it name that file.
class HeapWatch {
public:
    HeapWatch();
    HeapWatch(const HeapWatch&) = delete;
    HeapWatch& operator=(const HeapWatch&) = delete;
    ~HeapWatch();

    std::int64_t held = 0;
    std::int64_t peak = 0;
    std::int64_t blocks = 0;  // that are held
    std::int64_t allocations = 0;

    /// Runs after each allocation, and must not allocate.
    std::function<void()> on_allocation = [] {};
};

}  // namespace halfbyte
