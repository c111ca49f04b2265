#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <numeric>
#include <random>

#include "base/numbers.h"
#include "device/cpu/cpu_backend.h"
#include "device/cpu/thread_pool.h"
#include "device/emulation/kernels_under_test.h"
#include "device/host/cache_codec.h"
#include "device/host/top_k.h"
#include "device/reference/reference_backend.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

TEST(ChooseTop, AgreesWithAStableSort) {
    std::mt19937 random(3);
    const std::vector<float> tied = {-kInfinity, -2, -0.0F, 0, 1e-40F, 1, 1.0000001F, 3e38F};
    for (int round = 0; round < 300; ++round) {
        std::vector<float> scores(1 + random() % 60);
        for (float& score : scores) {
            score = round % 2 == 0 ? tied[random() % tied.size()]
                                   : std::normal_distribution<float>()(random);
        }
        std::vector<std::int32_t> chosen(1 + random() % scores.size());
        choose_top(scores, chosen);

        std::vector<std::int32_t> wanted(scores.size());
        std::iota(wanted.begin(), wanted.end(), 0);
        std::ranges::stable_sort(wanted, [&](int a, int b) { return scores[a] > scores[b]; });
        wanted.resize(chosen.size());
        std::ranges::sort(wanted);
        ASSERT_EQ(chosen, wanted);
    }
}

TEST(Route, TiedScoresGoToTheLowerExpertsWithFiniteWeights) {
    const auto backend = make_reference_backend();
    const op::Route args = {
        .logits = backend->constant<float>({1, 1, 1, 1, -200, -200, -200, -200}, 4),
        .scoring = op::Scoring::sigmoid,
        .bias = backend->constant<float>({33, 34.5, 34.5, 34.5}, 4),
        .scale = 2.5,
        .experts = backend->allocate<std::int32_t>(2, 2),
        .weights = backend->allocate<float>(2, 2)};
    backend->run(args);

    EXPECT_EQ(backend->download(args.experts), (std::vector{1, 2, 1, 2}));
    EXPECT_EQ(backend->download(args.weights), (std::vector<float>{1.25, 1.25, 0, 0}));
}

TEST(Attend, ReadsOnlyTheSelectedKeys) {
    for (const Kernels* kernels : kernels_under_test()) {
        const auto backend = make_cpu_backend(*kernels, 1);
        backend->reserve({8, 8, 1, 32});
        std::vector<std::uint16_t> cached(8 * 32, to_bf16(kNan));
        std::fill_n(&cached[2 * 32], 32, to_bf16(1));
        std::fill_n(&cached[5 * 32], 32, to_bf16(3));
        const Cache cache = {backend->constant(cached, 32).memory, {CacheFormat::bf16, 1, 32}};

        const Ints zero = backend->constant<std::int32_t>({0}, 1);
        const Floats output = backend->allocate<float>(1, 32);
        backend->run(op::Attend{{backend->constant<std::int32_t>({7}, 1), zero, zero, 8},
                                backend->constant(std::vector<float>(32, 0), 32),
                                {&cache, 1},
                                cache,
                                backend->constant<std::int32_t>({2, 5}, 2),
                                1,
                                output});
        EXPECT_EQ(backend->download(output), std::vector<float>(32, 2)) << kernels->name;
    }
}

std::vector<std::byte> to_fp8_cache(const std::vector<float>& values) {
    const CacheShape shape = {CacheFormat::fp8_e4m3, 1, static_cast<int>(values.size())};
    std::vector<std::byte> stored(shape.vector_bytes());
    encode_vector(shape.format, values, stored.data());
    return stored;
}

std::vector<float> widen(const Kernels& kernels, const std::vector<float>& values) {
    std::vector<std::byte> halves(2 * values.size());
    std::vector<float> decoded(values.size());
    kernels.widen_cached(to_fp8_cache(values).data(), static_cast<int>(values.size()),
                         halves.data());
    decode_vector(CacheFormat::bf16, halves.data(), decoded);
    return decoded;
}

TEST(Fp8Cache, EveryKernelDecodesEveryCodeExactly) {
    std::vector<float> values(256);
    for (int code = 0; code < 256; ++code) {
        values[code] = is_e4m3_nan(code) ? 0 : from_e4m3(code);
    }
    for (const Kernels* kernels : kernels_under_test()) {
        EXPECT_EQ(widen(*kernels, values), values) << kernels->name;
    }
}

TEST(Fp8Cache, ScalesEachGroupToItsOwnSize) {
    const std::vector<float> sizes = {1e-3F, 1e3F, 0, 1e30F};
    std::vector<float> values(3 * kCacheScaleWidth + 32);
    for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = sizes[i / kCacheScaleWidth] * std::sin(static_cast<float>(i));
    }
    std::vector<float> decoded(values.size());
    decode_vector(CacheFormat::fp8_e4m3, to_fp8_cache(values).data(), decoded);

    for (std::size_t i = 0; i < values.size(); ++i) {
        const float bound = std::abs(values[i]) / 16 + sizes[i / kCacheScaleWidth] * 1e-5F;
        EXPECT_NEAR(decoded[i], values[i], bound) << i;
    }
}

TEST(Fp8Cache, DoesNotHideANan) {
    std::vector<float> values(32, 1);
    values[5] = kNan;
    for (const Kernels* kernels : kernels_under_test()) {
        EXPECT_TRUE(std::isnan(widen(*kernels, values)[5])) << kernels->name;
    }
}

TEST(ThreadPool, RunsEveryTaskOnceOnMoreThreadsThanCores) {
    ThreadPool pool(9);
    for (int round = 0; round < 2000; ++round) {
        std::vector<int> runs(round % 23);
        std::vector<std::atomic<bool>> busy(pool.threads());
        pool.run(round % 23, [&](int task, int thread) {
            EXPECT_FALSE(busy.at(thread).exchange(true));
            ++runs.at(task);
            busy[thread] = false;
        });
        ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
}

TEST(ThreadPool, WakesSleepingWorkers) {
    ThreadPool pool(3);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));

    // Ends only if three threads hold a task at once.
    std::atomic<int> arrived = 0;
    pool.run(3, [&](int /*task*/, int /*thread*/) {
        for (++arrived; arrived < 3;) {
            std::this_thread::yield();
        }
    });
    EXPECT_EQ(arrived, 3);
}

TEST(ThreadPool, PassesOnAnErrorAndGoesOn) {
    ThreadPool pool(3);
    std::atomic<int> runs = 0;
    const auto task = [&](int index, int /*thread*/) {
        ++runs;
        if (index == 7) {
            fail("task {} failed", index);
        }
    };
    EXPECT_TRUE(fails_with([&] { pool.run(20, task); }, {"task 7 failed"}));
    pool.run(5, task);
    EXPECT_EQ(runs, 25);
}

}  // namespace
}  // namespace halfbyte
