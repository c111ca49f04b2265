#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "device/cpu/kernels.h"
#include "device/cpu/thread_pool.h"
#include "device/host/arena.h"
#include "device/trace/work.h"

namespace halfbyte {

/// Multiplies and adds from registers alone, for a fraction of a millisecond.
struct PeakLoop {
    std::string_view instructions;
    std::int64_t (*run)() = nullptr;  // returns its multiply-adds
};

/// With the best instructions that the CPU kernels of this name may use. Where those have none
/// for BF16, it is multiplied as float32.
PeakLoop peak_loop(Arithmetic kind, std::string_view kernels);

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
    std::string_view kernels_;
    ThreadPool pool_;
    Arena arena_;
    std::span<std::byte> memory_;
    void (*reader_)(std::span<const std::byte>) = nullptr;
};

}  // namespace halfbyte
