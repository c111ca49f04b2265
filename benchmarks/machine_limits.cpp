#include "machine_limits.h"

#include <immintrin.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "stopwatch.h"

namespace halfbyte {
namespace {

// Together far more than any last-level cache.
constexpr std::size_t kLeastBytes = std::size_t{1} << 30;
constexpr std::size_t kLeastBytesPerThread = std::size_t{64} << 20;

constexpr std::int64_t kPeakRounds = 40'000'000;

bool has_vnni() {
    return __builtin_cpu_supports("avx512vnni");
}

template <int Streams, int PrefetchDistance>
[[gnu::target("avx2")]] void read_lines(std::span<const std::byte> memory) {
    const std::size_t length = memory.size() / Streams;
    __m256i all = _mm256_setzero_si256();
    for (std::size_t offset = 0; offset < length; offset += 64) {
#pragma GCC unroll 4
        for (int stream = 0; stream < Streams; ++stream) {
            const std::byte* line = memory.data() + stream * length + offset;
            if constexpr (PrefetchDistance > 0) {
                __builtin_prefetch(line + PrefetchDistance);
            }
            const auto* halves = reinterpret_cast<const __m256i*>(line);
            all |= halves[0] | halves[1];
        }
    }
    asm volatile("" : : "x"(all));
}

// The empty `asm` statements hide the values, so that the compiler cannot skip any of the work.

[[gnu::target("avx2")]] std::int64_t multiply_with_avx2() {
    constexpr int kChains = 12;
    __m256i sums[kChains] = {};
    __m256i bytes = _mm256_set1_epi8(1);
    for (std::int64_t round = 0; round < kPeakRounds; ++round) {
#pragma GCC unroll 16
        for (__m256i& sum : sums) {
            asm volatile("" : "+x"(bytes));
            sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(bytes, bytes));
            asm volatile("" : "+x"(sum));
        }
    }
    return kPeakRounds * kChains * 32;
}

[[gnu::target("avx512f,avx512vnni")]] std::int64_t multiply_with_vnni() {
    constexpr int kChains = 16;
    __m512i sums[kChains] = {};
    const __m512i bytes = _mm512_set1_epi8(1);
    for (std::int64_t round = 0; round < kPeakRounds; ++round) {
#pragma GCC unroll 16
        for (__m512i& sum : sums) {
            asm volatile("vpdpbusd %1, %1, %0" : "+v"(sum) : "v"(bytes));
        }
    }
    return kPeakRounds * kChains * 64;
}

}  // namespace

MachineLimits::MachineLimits(int threads) : pool_(threads) {
    if (!__builtin_cpu_supports("avx2")) {
        fail("measuring the machine's limits needs a CPU with AVX2");
    }
    const std::size_t share = std::max(kLeastBytesPerThread, kLeastBytes / threads / 4096 * 4096);
    memory_ = {arena_.allocate(share * threads), share * threads};
    pool_.run(threads,
              [&](int task, int /*thread*/) { std::memset(&memory_[task * share], 1, share); });
}

double MachineLimits::read_bandwidth() {
    const std::size_t share = memory_.size() / pool_.threads();

    double best = 0;
    for (const auto read : {read_lines<1, 0>, read_lines<1, 2048>, read_lines<2, 0>,
                            read_lines<2, 2048>, read_lines<4, 0>, read_lines<4, 1024>}) {
        const Stopwatch stopwatch;
        pool_.run(pool_.threads(),
                  [&](int task, int /*thread*/) { read(memory_.subspan(task * share, share)); });
        best = std::max(best, memory_.size() / stopwatch.seconds());
    }
    return best;
}

double MachineLimits::int8_peak() {
    std::atomic<std::int64_t> done = 0;
    const Stopwatch stopwatch;
    pool_.run(pool_.threads(), [&](int /*task*/, int /*thread*/) {
        done += has_vnni() ? multiply_with_vnni() : multiply_with_avx2();
    });
    return done / stopwatch.seconds();
}

std::string_view MachineLimits::int8_instructions() {
    return has_vnni() ? "AVX-512 vpdpbusd"
                      : "AVX2 vpmaddubsw + vpaddw; this CPU has no AVX-512 VNNI";
}

}  // namespace halfbyte
