#include "toolkit/profile/machine_limits.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/system.h"
#include "toolkit/common/percentile.h"
#include "toolkit/common/stopwatch.h"

namespace halfbyte {
namespace {

// Together far more than any last-level cache.
constexpr std::size_t kLeastBytes = std::size_t{1} << 30;
constexpr std::size_t kLeastBytesPerThread = std::size_t{64} << 20;

constexpr std::size_t kTaskBytes = 4 << 20;
constexpr std::size_t kLineBytes = 64;
constexpr int kPeakTasksPerThread = 32;

/// Reading a byte fetches its whole line.
template <int Streams, int PrefetchDistance>
void read_lines(std::span<const std::byte> memory) {
    const std::size_t length = memory.size() / Streams;
    std::byte all = {};
    for (std::size_t offset = 0; offset < length; offset += kLineBytes) {
#pragma GCC unroll 4
        for (int stream = 0; stream < Streams; ++stream) {
            const std::byte* line = memory.data() + stream * length + offset;
            if constexpr (PrefetchDistance > 0) {
                __builtin_prefetch(line + PrefetchDistance);
            }
            all |= *line;
        }
    }
    asm volatile("" : : "r"(all));
}

constexpr std::array kReaders = {read_lines<1, 0>,   read_lines<1, 2048>, read_lines<1, 8192>,
                                 read_lines<2, 0>,   read_lines<2, 4096>, read_lines<4, 0>,
                                 read_lines<4, 2048>};

}  // namespace

MachineLimits::MachineLimits(const Kernels& kernels, int threads)
    : kernels_(kernels.name), pool_(threads) {
    const std::size_t wanted = std::max(kLeastBytes, threads * kLeastBytesPerThread);
    const std::size_t tasks = std::min(wanted, available_memory() / 2) / kTaskBytes + 1;
    memory_ = {arena_.allocate(tasks * kTaskBytes), tasks * kTaskBytes};
    pool_.run(static_cast<int>(tasks), [&](int task, int /*thread*/) {
        std::memset(&memory_[task * kTaskBytes], 1, kTaskBytes);
    });

    std::array<std::vector<double>, kReaders.size()> rates;
    for (int round = 0; round < 3; ++round) {
        for (std::size_t i = 0; i < kReaders.size(); ++i) {
            reader_ = kReaders[i];
            rates[i].push_back(read_bandwidth());
        }
    }
    const auto typical = [](const std::vector<double>& samples) { return median(samples); };
    reader_ = kReaders[std::ranges::max_element(rates, {}, typical) - rates.begin()];
}

double MachineLimits::read_bandwidth() {
    const Stopwatch stopwatch;
    pool_.run(static_cast<int>(memory_.size() / kTaskBytes), [&](int task, int /*thread*/) {
        reader_(memory_.subspan(task * kTaskBytes, kTaskBytes));
    });
    return memory_.size() / stopwatch.seconds();
}

double MachineLimits::peak(Arithmetic kind) {
    const PeakLoop loop = peak_loop(kind, kernels_);
    std::atomic<std::int64_t> done = 0;
    const Stopwatch stopwatch;
    pool_.run(kPeakTasksPerThread * pool_.threads(),
              [&](int /*task*/, int /*thread*/) { done += loop.run(); });
    return done / stopwatch.seconds();
}

std::string_view MachineLimits::instructions(Arithmetic kind) const {
    return peak_loop(kind, kernels_).instructions;
}

Peaks MachineLimits::measure_all() {
    Peaks limits = {.bytes = read_bandwidth()};
    for (const Arithmetic kind : kArithmetics) {
        limits.multiply_adds[kind] = peak(kind);
    }
    return limits;
}

}  // namespace halfbyte
