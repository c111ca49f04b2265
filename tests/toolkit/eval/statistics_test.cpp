#include "toolkit/eval/statistics.h"

#include <gtest/gtest.h>

#include <cstdio>

#include "base/counter_rng.h"

namespace halfbyte::eval {
namespace {

std::vector<double> values(int ones, int minus_ones, int all) {
    std::vector<double> result(ones, 1);
    result.resize(ones + minus_ones, -1);
    result.resize(all, 0);
    return result;
}

void expect_interval(const Estimate& estimate, double low, double high) {
    EXPECT_NEAR(estimate.low, low, 1e-7);
    EXPECT_NEAR(estimate.high, high, 1e-7);
}

// From statsmodels 0.15: proportion_confint(right, all, method="wilson")
TEST(Statistics, RightOrWrongGivesWilsonsInterval) {
    expect_interval(estimate_score({values(193, 0, 200)}), 0.92952939, 0.98294446);
    expect_interval(estimate_score({values(0, 0, 10)}), 0, 0.27753280);
    expect_interval(estimate_score({values(1, 0, 1)}), 0.20654931, 1);
    expect_interval(estimate_score({values(3, 0, 7)}), 0.15821986, 0.74954164);
}

// The roots of Tango's closed-form statistic, found with scipy.optimize.brentq.
TEST(Statistics, PairsGiveTangosInterval) {
    expect_interval(estimate_difference({values(1, 7, 21)}), -0.51723228, -0.02600303);
    expect_interval(estimate_difference({values(0, 0, 200)}), -0.01884533, 0.01884533);
    expect_interval(estimate_difference({values(2, 4, 200)}), -0.04165711, 0.01825198);
    expect_interval(estimate_difference({values(0, 3, 12)}), -0.53230533, 0.05311751);
    expect_interval(estimate_difference({values(86, 150, 1600)}), -0.05899803, -0.02136156);
}

TEST(Statistics, PassHatIsARatioOfBinomials) {
    EXPECT_DOUBLE_EQ(pass_hat(1, 3, 4), 0.75);
    EXPECT_DOUBLE_EQ(pass_hat(2, 3, 4), 3.0 / 6);
    EXPECT_DOUBLE_EQ(pass_hat(3, 5, 8), 10.0 / 56);
    EXPECT_EQ(pass_hat(4, 3, 4), 0);
}

/// Two models on questions of which a share is hard, a toss-up for both. The rest are always
/// right, but for a share that the candidate can no longer solve at all.
struct Simulation {
    int questions;
    int repeats;
    double hard;
    double broken;
    int domains = 1;

    Domains draw(const CounterRng& rng) const {
        std::uint64_t counter = 0;
        const auto toss = [&] { return rng.uniform(counter++) < 0.5 ? 1.0 : 0.0; };
        Domains differences(domains);
        for (int question = 0; question < questions; ++question) {
            const double kind = rng.uniform(counter++);
            double total = kind < broken ? -repeats : 0;
            for (int repeat = 0; repeat < repeats && kind > 1 - hard; ++repeat) {
                total += toss();
                total -= toss();
            }
            differences[question % domains].push_back(total / repeats);
        }
        return differences;
    }
};

TEST(Statistics, IntervalsHoldTheTruthInSimulations) {
    constexpr int kRuns = 1000;
    for (const Simulation& simulation : std::vector<Simulation>{{10, 1, 0.3, 0.05},
                                                                {30, 1, 0, 0.03},
                                                                {200, 1, 0.06, 0.02},
                                                                {20, 4, 0.3, 0.05},
                                                                {198, 2, 0.2, 0.02},
                                                                {198, 4, 0.5, 0.1},
                                                                {150, 4, 0.4, 0.02, 3}}) {
        int covered = 0;
        int wrongly_passed = 0;
        for (int run = 0; run < kRuns; ++run) {
            const Estimate found = estimate_difference(simulation.draw(CounterRng(run)));
            covered += found.low <= -simulation.broken && -simulation.broken <= found.high ? 1 : 0;
            wrongly_passed += found.low > -simulation.broken ? 1 : 0;
        }
        std::printf("%d questions x %d: %d of %d covered, %d wrongly passed\n",
                    simulation.questions, simulation.repeats, covered, kRuns, wrongly_passed);
        EXPECT_GE(covered, 930);
        EXPECT_LE(wrongly_passed, 40);
    }
}

TEST(Statistics, TheQuestionsNeededDecideAboutFourRunsInFive) {
    // In this pilot 10% of the answers differ, as they do when 20% of the questions are toss-ups.
    const int needed = static_cast<int>(questions_needed({values(5, 5, 100)}, 0.04).value());
    int decided = 0;
    for (int run = 0; run < 500; ++run) {
        const Domains drawn = Simulation{needed, 1, 0.2, 0}.draw(CounterRng(run));
        decided += estimate_difference(drawn).low > -0.04 ? 1 : 0;
    }
    EXPECT_NEAR(decided, 400, 35);

    EXPECT_EQ(questions_needed_if_equal({values(2, 8, 100)}, 0.04), needed);
    EXPECT_EQ(questions_needed({values(2, 4, 200)}, 0.01), std::nullopt);
}

}  // namespace
}  // namespace halfbyte::eval
