// The scheduler's policies, which the property test cannot see: they change cost, not answers.

#include <map>

#include "schedule/fake_model.h"

namespace halfbyte {
namespace {

using Rows = std::vector<int>;

constexpr SchedulerOptions kRoomy{.page_size = 2, .pages = 32, .max_running = 4, .chunk_size = 16};

SchedulerOptions roomy_but(int SchedulerOptions::* limit, int value) {
    SchedulerOptions options = kRoomy;
    options.*limit = value;
    return options;
}

struct Rig {
    explicit Rig(const SchedulerOptions& options) : scheduler(options), model(options) {}

    RequestId submit(std::vector<TokenId> prompt, int max_new_tokens = 1) {
        return scheduler.submit({.prompt = std::move(prompt), .max_new_tokens = max_new_tokens});
    }

    void commit(const Plan& plan) {
        for (const Update& update : scheduler.commit(model.run(plan))) {
            answers[update.request].add(update);
            cached_tokens[update.request] = update.cached_tokens;
        }
    }

    /// Runs one step, and returns how many rows each of its entries had.
    Rows step() {
        Rows rows;
        if (const std::optional<Plan> plan = scheduler.plan()) {
            for (const PlanEntry& entry : plan->entries) {
                rows.push_back(static_cast<int>(entry.tokens.size()));
            }
            commit(*plan);
        }
        return rows;
    }

    /// Runs a prompt to its end, and returns how many of its tokens came from the cache.
    int hit(std::vector<TokenId> prompt) {
        const RequestId request = submit(std::move(prompt));
        while (!step().empty()) {
        }
        return cached_tokens.at(request);
    }

    Scheduler scheduler;
    FakeModel model;
    std::map<RequestId, Answer> answers;
    std::map<RequestId, int> cached_tokens;
};

TEST(Scheduler, SharesPagesOnlyWithinAScope) {
    Rig rig(kRoomy);
    const auto submit = [&](const std::string& scope) {
        return rig.scheduler.submit(
            {.prompt = {1, 2, 3, 0, 1}, .max_new_tokens = 1, .cache_scope = scope});
    };
    submit("a");
    submit("b");
    EXPECT_EQ(rig.step(), (Rows{5, 5})) << "one waited for the other's pages";

    const std::vector<TokenId> prompt = {1, 2, 3, 0, 1};
    EXPECT_EQ(rig.scheduler.offer({prompt, "a"}).prefix.tokens, 4);
    EXPECT_EQ(rig.scheduler.offer({prompt, "c"}).prefix.tokens, 0);
    submit("b");
    submit("");
    submit("a");
    EXPECT_EQ(rig.step(), (Rows{1, 5, 1}));
}

TEST(Scheduler, DecodesBesideAChunkedPrefill) {
    Rig rig(roomy_but(&SchedulerOptions::chunk_size, 3));
    rig.submit({1, 2}, 9);
    rig.submit({3, 3, 3, 3, 3, 3, 3, 3, 3});

    EXPECT_EQ(rig.step(), (Rows{2, 1}));
    EXPECT_EQ(rig.step(), (Rows{1, 3}));
    EXPECT_EQ(rig.step(), (Rows{1, 3}));
    EXPECT_EQ(rig.step(), (Rows{1, 2}));
    EXPECT_EQ(rig.step(), (Rows{1}));
}

TEST(Scheduler, ReusesFullPagesButAlwaysRunsTheLastToken) {
    Rig rig(kRoomy);
    EXPECT_EQ(rig.hit({1, 2, 3, 4, 5, 6}), 0);
    EXPECT_EQ(rig.hit({1, 2, 3, 4, 5, 6}), 4);
    EXPECT_EQ(rig.hit({1, 2, 3, 4, 5, 6, 7}), 6);
    EXPECT_EQ(rig.hit({1, 2, 3, 9, 5}), 2);
    EXPECT_EQ(rig.hit({3, 4, 5, 6, 7}), 0);
}

TEST(Scheduler, ReusesTheOutputOfAnEarlierTurn) {
    Rig rig(kRoomy);
    const RequestId first = rig.submit({7}, 5);
    while (!rig.step().empty()) {
    }
    std::vector<TokenId> follow_up{7};
    for (const ScoredToken& token : rig.answers[first].tokens) {
        follow_up.push_back(token.id);
    }
    EXPECT_EQ(rig.hit(follow_up), 4);
}

TEST(Scheduler, EvictsTheLeastRecentlyUsedFromItsEnd) {
    Rig rig(roomy_but(&SchedulerOptions::pages, 5));
    rig.hit({1, 1, 1, 1, 0});
    rig.hit({2, 2, 2, 2, 0});
    EXPECT_EQ(rig.hit({1, 1, 1, 1, 0}), 4);
    rig.hit({3, 3, 0});

    EXPECT_EQ(rig.hit({1, 1, 1, 1, 0}), 4);
    EXPECT_EQ(rig.hit({2, 2, 2, 2, 0}), 2);
}

TEST(Scheduler, ComputesTheSharedPromptOfSeveralChoicesOnce) {
    Rig rig(kRoomy);
    for (int choice = 0; choice < 3; ++choice) {
        rig.submit({1, 2, 3, 4, 5}, 4);
    }
    rig.submit({9, 9, 9});

    EXPECT_EQ(rig.step(), (Rows{5, 3})) << "two wait, and do not block the fourth";
    EXPECT_EQ(rig.step(), (Rows{1, 1, 1}));
    EXPECT_EQ(rig.scheduler.stats().used_pages, 2 + 3) << "two shared, and one each";
}

TEST(Scheduler, DoesNotWaitForAPageOfAnotherRequestsOutput) {
    Rig rig(roomy_but(&SchedulerOptions::page_size, 1));
    const RequestId first = rig.submit({7}, 9);
    rig.step();
    rig.submit({7, rig.answers[first].tokens.at(0).id, 7});
    EXPECT_EQ(rig.step(), (Rows{1, 2}));
}

TEST(Scheduler, ScoresAPromptAfreshAndThenSharesItsPages) {
    Rig rig(kRoomy);
    const Request scored{.prompt = {1, 2, 3, 4, 5}, .max_new_tokens = 3, .score_prompt = true};
    rig.hit(scored.prompt);
    const RequestId request = rig.scheduler.submit(scored);

    EXPECT_EQ(rig.step(), (Rows{5}));
    EXPECT_EQ(rig.answers[request].prompt_scores, FakeModel::solo(scored).prompt_scores);
    EXPECT_EQ(rig.scheduler.stats().used_pages, 3);
    EXPECT_EQ(rig.scheduler.stats().cached_pages, 0) << "identical pages are kept once";
}

TEST(Scheduler, PreemptsTheYoungestWhichResumesFromTheCache) {
    Rig rig(roomy_but(&SchedulerOptions::pages, 4));
    const RequestId oldest = rig.submit({1, 1, 1, 1}, 2);
    const RequestId youngest = rig.submit({2, 2, 2, 2}, 2);

    EXPECT_EQ(rig.step(), (Rows{4, 4}));
    EXPECT_EQ(rig.step(), (Rows{1}));
    EXPECT_EQ(rig.scheduler.stats().preemptions, 1);
    EXPECT_EQ(rig.answers[oldest].finish, Finish::length);
    EXPECT_EQ(rig.step(), (Rows{3}));
    EXPECT_EQ(rig.answers[youngest].finish, Finish::length);
    EXPECT_EQ(rig.cached_tokens[youngest], 0) << "usage counts only the first admission";
}

TEST(Scheduler, LetsNoSmallRequestOvertakeOneThatWaitsForPages) {
    Rig rig(roomy_but(&SchedulerOptions::pages, 4));
    rig.submit({1, 1, 1});
    rig.submit({2, 2, 2, 2, 2});
    rig.submit({3, 3});

    EXPECT_EQ(rig.step(), (Rows{3}));
    EXPECT_EQ(rig.step(), (Rows{5, 2}));
}

TEST(Scheduler, AStepInFlightHoldsThePagesOfACancelledRequest) {
    Rig rig(kRoomy);
    const RequestId request = rig.submit({1, 2, 3}, 9);
    const Plan first = rig.scheduler.plan().value();
    const Plan second = rig.scheduler.plan().value();
    EXPECT_EQ(second.entries.at(0).tokens, std::vector{kPendingToken});

    EXPECT_EQ(rig.scheduler.cancel(request).value().finish, Finish::cancelled);
    EXPECT_FALSE(rig.scheduler.cancel(request));
    rig.commit(first);
    EXPECT_EQ(rig.scheduler.stats().used_pages, 2);
    rig.commit(second);
    EXPECT_EQ(rig.scheduler.stats().used_pages, 0);
    EXPECT_TRUE(rig.answers.empty());
}

TEST(Scheduler, ANonFiniteRequestFailsAloneAndLeavesNothingInTheCache) {
    Rig rig(roomy_but(&SchedulerOptions::chunk_size, 4));
    const RequestId bad = rig.submit({1, 2, 3, 4, 5, 6});
    const RequestId good = rig.submit({9});
    rig.step();
    rig.model.spoil(bad);

    EXPECT_EQ(rig.step(), (Rows{2, 1}));
    EXPECT_EQ(rig.answers[bad].finish, Finish::error);
    EXPECT_EQ(rig.answers[good].finish, Finish::length);
    EXPECT_EQ(rig.hit({1, 2, 3, 4, 5, 6, 7}), 0);
}

}  // namespace
}  // namespace halfbyte
