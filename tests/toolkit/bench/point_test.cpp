// Statistics, pacing and the search for the knee, on a virtual clock.

#include "toolkit/bench/point.h"

#include <gtest/gtest.h>

#include <map>

#include "support/errors.h"
#include "toolkit/bench/knee.h"
#include "toolkit/bench/load.h"
#include "toolkit/plan/simulation.h"

namespace halfbyte::bench {
namespace {

/// A server that reads one prompt at a time, in 0.1 s, and gives any number of users 100 tokens/s.
Point simulate(const WorkloadOptions& options, double rate, const Bound& bound = {},
               int times = 1) {
    const Workload workload(options);
    Load load(workload, rate, 0, times);
    std::multimap<double, int> ends;
    double reader_free = 0;

    while (!load.done()) {
        const std::optional<double> due = load.next_due();
        if (!due || (!ends.empty() && ends.begin()->first <= *due)) {
            const auto ended = ends.extract(ends.begin());
            load.finish(ended.mapped(), ended.key());
            reader_free = std::max(reader_free, ended.key());
            continue;
        }
        const int id = *load.take(*due);
        Timing& timing = load.timing(id);
        timing.first_token = reader_free = std::max(reader_free, *due) + 0.1;
        timing.output_tokens = load.request(id).output_len;
        ends.emplace(timing.first_token + 0.01 * (timing.output_tokens - 1), id);
    }
    return load.summarize(bound);
}

std::string all_warnings(const Point& point) {
    std::string text;
    for (const std::string& warning : point.warnings) {
        text += warning + "\n";
    }
    return text;
}

TEST(Point, PercentilesAreThoseOfNumpy) {
    const Spread spread = spread_of({10, 1, 4, 2, 3});
    EXPECT_DOUBLE_EQ(spread.mean, 4);
    EXPECT_DOUBLE_EQ(spread.median, 3);
    EXPECT_NEAR(spread.p95, 8.8, 1e-12);
    EXPECT_NEAR(spread.p99, 9.76, 1e-12);
}

TEST(Point, CountsOnlyWhatWasServedAndGoodputOnlyWhatWasInTime) {
    const std::vector<Timing> timings = {
        {0, 1, 3, 100, 21, 60},
        {1, 7, 8, 100, 21},
        {2, 3, 10, 100, 8, 0},
        {3, 4, 5, 100, 50, 0, {}, "HTTP 500"},
    };
    const Point point = summarize(timings, 1, 4, {.max_ttft = 5, .min_tokens_per_second = 2});

    EXPECT_EQ(point.completed, 3);
    EXPECT_EQ(point.failures, (std::map<std::string, int>{{"HTTP 500", 1}}));
    EXPECT_DOUBLE_EQ(point.output_throughput, 5);
    EXPECT_DOUBLE_EQ(point.output_goodput, 2.1);
    EXPECT_DOUBLE_EQ(point.ttft_ms.median, 1000);
    EXPECT_DOUBLE_EQ(point.tpot_ms.median, 100);
    EXPECT_DOUBLE_EQ(*point.cache_hit_rate, 0.2);
    EXPECT_FALSE(point.meets_bound);
    EXPECT_TRUE(mentions(all_warnings(point), {"1 of 4", "0.3 of the 1 requests/s", "too short"}));
}

TEST(Point, SheddingLoadDoesNotMeetABound) {
    std::vector<Timing> timings(100, {0, 1, 2, 10, 10});
    for (int i = 0; i < 10; ++i) {
        timings[i].failure = "HTTP 429";
    }
    EXPECT_FALSE(summarize(timings, 1, 100, {.max_ttft = 5}).meets_bound);
    EXPECT_FALSE(summarize(timings, 1, 100, {.min_tokens_per_second = 1}).meets_bound);
}

TEST(Load, ThroughputNeverExceedsTheOfferedLoad) {
    for (std::uint64_t seed = 0; seed < 50; ++seed) {
        const Point point = simulate({.output_len = 2, .num_prompts = 5, .seed = seed}, 0.5);
        EXPECT_LE(point.output_throughput, 0.5 * 2);
    }
}

TEST(Load, AWaitForRoomCountsOnlyIfTheRequestWasDue) {
    const WorkloadOptions options = {
        .output_len = 91, .arrivals = Arrivals::even, .num_prompts = 3, .max_concurrency = 1};
    EXPECT_NEAR(simulate(options, 2).ttft_ms.median, 600, 1e-6);
    EXPECT_NEAR(simulate(options, kUnpaced).ttft_ms.p99, 100, 1e-6);
}

TEST(Load, ADurationEndsAnUnpacedRun) {
    EXPECT_EQ(
        simulate({.output_len = 91, .duration = 4.5, .max_concurrency = 1}, kUnpaced).completed, 5);
}

TEST(Load, ATurnWaitsForTheAnswerBeforeIt) {
    const Point point =
        simulate({.output_len = 91, .turns = 3, .think_time = 2, .num_prompts = 3}, kUnpaced);
    EXPECT_EQ(point.completed, 3);
    EXPECT_NEAR(point.duration, 1 + 2 + 1 + 2 + 1, 1e-9);
}

std::vector<Point> ramp(const WorkloadOptions& options, double first_rate, double max_ttft) {
    return search_knee({{first_rate}}, {.precision = 0.02}, [&](double rate) {
        return simulate(options, rate, {.max_ttft = max_ttft});
    });
}

TEST(Knee, IsFoundFromBelowAndFromAbove) {
    for (const double first_rate : {0.3, 80.0}) {
        const std::vector<Point> points =
            ramp({.output_len = 5, .arrivals = Arrivals::even, .duration = 50}, first_rate, 0.2);
        const Knee knee = knee_of(points);
        ASSERT_TRUE(knee.point && knee.breaking_point);
        EXPECT_NEAR(points[*knee.point].request_rate, 10, 0.2);
        EXPECT_EQ(*knee.breaking_point, *knee.point + 1);
    }
}

TEST(Knee, IsARateThatWasServed) {
    // A burst of 2 s meets this bound at six times the server's pace.
    for (const double first_rate : {0.5, 60.0}) {
        const std::vector<Point> points =
            ramp({.output_len = 5, .arrivals = Arrivals::even, .duration = 2}, first_rate, 10);
        const Point& knee = points[knee_of(points).point.value()];
        EXPECT_NEAR(knee.request_rate, 10, 1.2);
        EXPECT_GE(knee.request_throughput, 0.9 * knee.request_rate);
    }
}

TEST(Knee, RunsGrowUntilTheirDrainNoLongerHidesIt) {
    // An answer takes 30 s, so a minute's arrivals are served at two thirds of their rate at best.
    RunLength length;
    std::vector<int> runs;
    const auto measure = [&](double rate) {
        return length.measure([&](int times) {
            runs.push_back(times);
            return simulate({.output_len = 3000, .arrivals = Arrivals::even}, rate,
                            {.max_ttft = 1e6}, times);
        });
    };
    EXPECT_TRUE(measure(2).holds());
    EXPECT_TRUE(measure(9).holds());
    EXPECT_EQ(runs, (std::vector{1, 2, 4, 8, 8}));

    // One longer run shows that the server itself is behind.
    runs.clear();
    EXPECT_FALSE(measure(13).holds());
    EXPECT_TRUE(measure(8).holds());
    EXPECT_EQ(runs, (std::vector{8, 16, 8}));
}

TEST(Knee, TheSearchEndsIfNoRateCanDecide) {
    const std::vector<Point> unpaced = ramp({.num_prompts = 5}, kUnpaced, 10);
    EXPECT_FALSE(knee_of(unpaced).breaking_point);
    EXPECT_EQ(unpaced.size(), 1U);

    const std::vector<Point> too_strict = ramp({.output_len = 5, .num_prompts = 50}, 4, 0.05);
    EXPECT_FALSE(knee_of(too_strict).point);
    EXPECT_LT(too_strict.size(), 10U);
}

}  // namespace
}  // namespace halfbyte::bench
