#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "device/cpu/kernels.h"
#include "device/cpu/thread_pool.h"
#include "device/host/arena.h"
#include "device/trace/work.h"

namespace halfbyte {

/// Measures what no CPU kernel can exceed, with loops that do nothing else. A shared machine's
/// limits drift, so each call is one short sample, to be taken in turn with the work it bounds.
class MachineLimits {
public:
    MachineLimits(const Kernels& kernels, int threads);

    /// Bytes a second from main memory, read in the way that was fastest at the start.
    double read_bandwidth();

    /// Multiply-adds a second.
    double peak(Arithmetic kind);
    std::string_view instructions(Arithmetic kind) const;

    Peaks measure_all();

private:
    using Reader = void (*)(std::span<const std::byte>);

    double read_with(Reader reader);

    std::string_view kernels_;
    ThreadPool pool_;
    Arena arena_;
    std::span<std::byte> memory_;
    Reader reader_ = nullptr;
};

}  // namespace halfbyte
