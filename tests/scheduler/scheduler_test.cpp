// The scheduler's policies, which the property test cannot see: they change cost, not answers.

#include <array>
#include <map>
#include <numeric>

#include "scheduler/fake_constraint.h"
#include "scheduler/rig.h"

namespace halfbyte {
namespace {

constexpr SchedulerOptions kRoomy{.page_size = 2, .pages = 32, .max_running = 4, .chunk_size = 16};

SchedulerOptions roomy_but(int SchedulerOptions::* limit, int value) {
    SchedulerOptions options = kRoomy;
    options.*limit = value;
    return options;
}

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

TEST(Scheduler, LetsSmallRequestsTakeOnlyAQuarterOfThePagesThatAnOlderWaitsFor) {
    Rig rig(roomy_but(&SchedulerOptions::pages, 4));
    rig.submit({1, 1, 1});
    rig.submit({2, 2, 2, 2, 2});
    rig.submit({3, 3});
    rig.submit({4, 4});

    EXPECT_EQ(rig.step(), (Rows{3, 2}));
    EXPECT_EQ(rig.step(), (Rows{5, 2}));
}

TEST(Scheduler, ReadsPromptsOfAboutOneLengthInOrder) {
    Rig rig(roomy_but(&SchedulerOptions::chunk_size, 4));
    rig.submit(std::vector(10, 1));
    rig.submit(std::vector(6, 2));

    for (const Rows& rows : {Rows{4}, Rows{4}, Rows{2, 2}, Rows{4}}) {
        EXPECT_EQ(rig.step(), rows);
    }
}

TEST(Scheduler, ALongPromptThatIsMostlyCachedCountsAsShort) {
    Rig rig(roomy_but(&SchedulerOptions::chunk_size, 4));
    std::vector talk(14, 1);
    rig.hit(talk);
    talk.insert(talk.end(), {2, 2});

    rig.submit(std::vector(12, 3));
    rig.scheduler.submit({.prompt = talk, .max_new_tokens = 1}, rig.scheduler.peek({talk}).tokens);
    EXPECT_EQ(rig.step(), (Rows{2, 2}));
}

TEST(Scheduler, TheChoicesOfAPromptReadAndScoreItOnce) {
    for (const bool prefix_cache : {true, false}) {
        SchedulerOptions options = kRoomy;
        options.prefix_cache = prefix_cache;
        Rig rig(options);
        const Request request{
            .prompt = std::vector(41, 1), .max_new_tokens = 1, .score_prompt = true, .choices = 16};
        const RequestId first = rig.scheduler.submit(request);

        int rows = 0;
        for (Rows step = rig.step(); !step.empty(); step = rig.step()) {
            rows += std::reduce(step.begin(), step.end());
        }
        EXPECT_EQ(rows, 41 + 15) << "each of the others reads only the last, partial page";
        EXPECT_EQ(rig.answers.size(), 16);
        EXPECT_EQ(rig.answers[first].prompt_scores.size(), 40);
        EXPECT_TRUE(rig.answers[id_of_choice(first, 1)].prompt_scores.empty());
        EXPECT_EQ(rig.hit(request.prompt), prefix_cache ? 40 : 0);
    }
}

TEST(Scheduler, ARequestWhoseMaskIsLateReadsItsPromptAndSitsOutTheRest) {
    Rig rig(kRoomy);
    const RequestId constrained = rig.scheduler.submit(
        {.prompt = {1, 2, 3},
         .max_new_tokens = 9,
         .constraint = std::make_shared<FakeConstraint>(FakeModel::kVocabSize)});
    rig.submit({3, 3, 3, 3}, 9);
    EXPECT_EQ(rig.step(), (Rows{2, 4}));
    EXPECT_EQ(rig.step(), (Rows{1}));

    make_masks(rig.scheduler);
    EXPECT_EQ(rig.step(), (Rows{1, 1}));
    EXPECT_EQ(rig.step(), (Rows{1}));

    const Update last = rig.scheduler.give_masks({.request = constrained, .error = "slow"}).value();
    EXPECT_EQ(last.finish, Finish::error);
    EXPECT_EQ(last.error, "slow");
    EXPECT_EQ(rig.scheduler.stats().running, 1);
}

TEST(Scheduler, ARequestThatSitsOutDoesNotKeepAnotherTenantsWaitingForItsPages) {
    Rig rig(kRoomy);
    rig.scheduler.submit({.prompt = std::vector(40, 1),
                          .max_new_tokens = 9,
                          .constraint = std::make_shared<FakeConstraint>(FakeModel::kVocabSize),
                          .tenant = "slow"});
    const RequestId other = rig.scheduler.submit(
        {.prompt = std::vector(36, 2), .max_new_tokens = 1, .tenant = "waits"});

    // The first one's turn, and the other's patience
    for (int step = 0; step < 5 * (16 + 40 / 16) + 9; ++step) {
        rig.step();
    }
    EXPECT_EQ(rig.answers[other].finish, Finish::length);
}

TEST(Scheduler, NothingOvertakesARequestThatWasPreempted) {
    Rig rig(
        {.page_size = 2, .pages = 8, .max_running = 4, .chunk_size = 16, .prefix_cache = false});
    rig.submit(std::vector(8, 1), 3);
    rig.submit(std::vector(8, 2), 3);
    EXPECT_EQ(rig.step(), (Rows{8, 8}));
    EXPECT_EQ(rig.step(), (Rows{1}));

    rig.submit({3, 3});
    EXPECT_EQ(rig.step(), (Rows{1}));
}

/// The share of the time, and the tokens for each full step, that a lone stream gets beside a hog.
/// The first of its own steps takes `hiccup` longer, and so do three in a row of each hundred.
std::pair<double, double> beside_a_hog(double seconds_of_any_step, double hiccup = 0) {
    constexpr SchedulerOptions kOptions{
        .page_size = 4, .pages = 2048, .max_running = 64, .chunk_size = 64};
    Scheduler scheduler(kOptions);
    scheduler.submit({.prompt = {1}, .max_new_tokens = 100, .tenant = "hog", .choices = 63});
    const RequestId lone =
        scheduler.submit({.prompt = {2}, .max_new_tokens = 1500, .tenant = "lone"});

    std::array<double, 2> seconds{};  // of small steps, and of full ones
    int tokens = 0;
    int small_steps = 0;
    for (int full_steps = 0; full_steps < 100;) {
        const StepPlan plan = scheduler.plan().value();
        const auto rows = static_cast<double>(plan.entries.size());
        StepOutput output{.entries = std::vector(plan.entries.size(), OutputEntry{.sampled = {{}}}),
                          .seconds = seconds_of_any_step + rows};
        small_steps += rows == 1 ? 1 : 0;
        if (rows == 1 && (small_steps == 1 || small_steps % 100 >= 97)) {
            output.seconds += hiccup;
        }
        seconds[rows > 1 ? 1 : 0] += output.seconds;
        full_steps += rows > 1 ? 1 : 0;
        tokens += plan.entries.back().request == lone ? 1 : 0;
        scheduler.commit(std::move(output));
    }
    return {seconds[0] / seconds[1], tokens / 100.0};
}

TEST(Scheduler, ASmallTenantGetsStepsOfItsOwnWhereTheyCostLittle) {
    const auto [cost, pace] = beside_a_hog(0);
    EXPECT_LE(cost, 0.125);
    EXPECT_GT(pace, 7);
    EXPECT_LT(beside_a_hog(100).first, 0.02) << "where any step is dear, one is seldom tried";
}

TEST(Scheduler, SmallStepsGoOnAfterAFewWereHeldUp) {
    for (const double hiccup : {16.0, 1e4}) {
        EXPECT_GT(beside_a_hog(0, hiccup).second, 6) << hiccup;
    }
}

TEST(Scheduler, APeekGoesOnFromAnEarlierOneOnlyWhileThatIsCached) {
    Rig rig(kRoomy);
    const std::vector<TokenId> prompt = {1, 1, 2, 2, 3, 3, 0};
    rig.hit(prompt);
    const CachedPrefix start = rig.scheduler.peek({std::span(prompt).first(2)});
    EXPECT_EQ(rig.scheduler.peek({prompt}, start).tokens, 6);

    // Other texts now have its pages, in either order.
    for (int round = 0; round < 2; ++round) {
        rig.scheduler.flush_cache();
        rig.hit({0, 0, 2, 2, 3, 3, 0});
        EXPECT_EQ(rig.scheduler.peek({prompt}, start).tokens, 2);
    }
}

TEST(Scheduler, AStepInFlightHoldsThePagesOfACancelledRequest) {
    Rig rig(kRoomy);
    const RequestId request = rig.submit({1, 2, 3}, 9);
    const StepPlan first = rig.scheduler.plan().value();
    const StepPlan second = rig.scheduler.plan().value();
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
    rig.step();
    const RequestId good = rig.submit({9});
    rig.model.spoil(bad);

    EXPECT_EQ(rig.step(), (Rows{2, 1}));
    EXPECT_EQ(rig.answers[bad].finish, Finish::error);
    EXPECT_EQ(rig.answers[good].finish, Finish::length);
    EXPECT_EQ(rig.hit({1, 2, 3, 4, 5, 6, 7}), 0);
}

}  // namespace
}  // namespace halfbyte
