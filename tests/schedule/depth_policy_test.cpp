// The policy against simulated machines, on a virtual clock.

#include "schedule/depth_policy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace halfbyte {
namespace {

struct Machine {
    double row_cost = 0;  // of the first draft, in plain steps
    double draft_cost = 0;
    double chance = 0;

    /// Later rows cost less, as they begin to share experts.
    double verify(int drafts) const { return 1 + row_cost * std::pow(drafts, 0.9); }

    double best_speed() const {
        double best = 0;
        double tokens = 0;
        for (int depth = 0; depth <= kMaxDrafts; ++depth) {
            tokens += std::pow(chance, depth);
            best = std::max(best, tokens / (verify(depth) + depth * draft_cost));
        }
        return best;
    }
};

class Simulation {
public:
    /// Tokens a second, as a share of what the best fixed depth would give. The clock is noisy,
    /// stalls now and then, and drifts.
    double efficiency(const Machine& machine, int steps = 3000) {
        double tokens = 0;
        double seconds = 0;
        for (int step = 0; step < steps; ++step) {
            const int drafts = std::exchange(next_drafts_, policy_.choose(1));
            int accepted = 0;
            while (accepted < drafts && uniform() < machine.chance) {
                ++accepted;
            }
            const double noise = (0.95 + uniform() / 10) * (uniform() < 0.02 ? 4 : 1);
            const double pace = (1 + step / 1000.0) * noise;
            policy_.observe_time({1, drafts, next_drafts_, machine.verify(drafts) * pace,
                                  next_drafts_ * machine.draft_cost * pace});
            policy_.observe_drafts(drafts, accepted);

            tokens += 1 + accepted;
            seconds += machine.verify(drafts) + next_drafts_ * machine.draft_cost;
        }
        return tokens / seconds / machine.best_speed();
    }

private:
    double uniform() { return static_cast<double>(random_()) * 0x1p-32; }

    DepthPolicy policy_{kMaxDrafts};
    std::mt19937 random_{3};
    int next_drafts_ = 0;
};

TEST(DepthPolicy, AUselessHeadCostsAlmostNothing) {
    for (const double row_cost : {0.02, 0.15, 0.4}) {
        for (const double draft_cost : {0.05, 0.3, 1.5}) {
            EXPECT_GT(Simulation().efficiency({row_cost, draft_cost, 0}), 0.98)
                << row_cost << ", " << draft_cost;
        }
    }
}

TEST(DepthPolicy, ComesCloseToTheBestFixedDepth) {
    for (const double chance : {0.3, 0.6, 0.8, 0.95}) {
        for (const double row_cost : {0.02, 0.15, 0.5}) {
            EXPECT_GT(Simulation().efficiency({row_cost, 0.07, chance}), 0.92)
                << chance << ", " << row_cost;
        }
    }
}

TEST(DepthPolicy, FollowsTheTextAsItChanges) {
    Simulation simulation;
    for (const double chance : {0.9, 0.0, 0.9}) {
        EXPECT_GT(simulation.efficiency({0.5, 0.1, chance}), 0.92) << chance;
    }
}

}  // namespace
}  // namespace halfbyte
