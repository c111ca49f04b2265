#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "backends/cpu/thread_pool.h"
#include "backends/host/arena.h"

namespace halfbyte {

/// Measures what no kernel can exceed, with loops that do nothing else.
class MachineLimits {
public:
    explicit MachineLimits(int threads);

    /// Bytes a second from main memory: the best of several ways to read it.
    double read_bandwidth();

    /// Int8 multiply-adds a second, from registers alone.
    double int8_peak();

    /// The instructions behind `int8_peak`: the best that this CPU has, whichever kernels run.
    static std::string_view int8_instructions();

private:
    ThreadPool pool_;
    Arena arena_;
    std::span<std::byte> memory_;
};

}  // namespace halfbyte
