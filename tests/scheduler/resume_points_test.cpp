// What windows and states cost: how much is computed again, and whose resume points make room.

#include "scheduler/dice.h"
#include "scheduler/rig.h"

namespace halfbyte {
namespace {

using Text = std::vector<TokenId>;

constexpr int kPage = 8;

/// The texts of two seeds differ from their first token.
Text text_of(int seed, int length) {
    Dice dice(seed);
    Text text(length);
    std::ranges::generate(text, [&] { return dice.between(0, FakeModel::kVocabSize - 1); });
    text.front() = FakeModel::kVocabSize + seed;
    return text;
}

Text joined(Text text, const Text& more) {
    text.insert(text.end(), more.begin(), more.end());
    return text;
}

class Resuming : public testing::TestWithParam<std::tuple<bool, DraftMethod>> {
protected:
    Resuming() {
        const auto [has_states, method] = GetParam();
        options.speculation = {.method = method, .depth = replayed() * 2, .rows = 16};
        options.groups = {
            .windows = {{{11}, 4}, {{4, 4}, 2}}, .has_states = has_states, .resume_points = 16};
    }

    static int replayed() { return std::get<DraftMethod>(GetParam()) == DraftMethod::mtp ? 1 : 0; }

    Rig make_rig() const { return Rig(with_window_pages(options, 1)); }

    /// Returns how many of the prompt's tokens were cached.
    static int ask(Rig& rig, Text prompt, const std::string& tenant,
                   const std::string& scope = "") {
        const RequestId request = rig.scheduler.submit({.prompt = std::move(prompt),
                                                        .max_new_tokens = 1,
                                                        .cache_scope = scope,
                                                        .tenant = tenant});
        rig.finish();
        return rig.cached_tokens.at(request);
    }

    SchedulerOptions options = {
        .page_size = kPage, .pages = 200, .max_running = 4, .chunk_size = 20};
};

TEST_P(Resuming, FreesAWindowsOldPagesHoweverLongTheSequence) {
    options.groups.windows = {{{11}, 4}};
    options.prefix_cache = false;
    Rig rig = make_rig();
    const RequestId request = rig.submit(text_of(1, 500), 300);

    int most = 0;
    while (!rig.step().empty()) {
        most = std::max(most, rig.scheduler.stats().window_pages);
    }
    EXPECT_EQ(rig.answers[request].finish, Finish::length);
    EXPECT_GE(most, 3);
    EXPECT_LE(most, 4 + 2 * replayed());
}

TEST_P(Resuming, TheNextTurnReusesEveryWholePageThatItHasOfTheLastPrompt) {
    for (int length = 40; length < 40 + kPage; ++length) {
        for (const int dropped : {0, 1, 4, 8}) {
            Rig rig = make_rig();
            Text prompt = text_of(1, length);
            rig.submit(prompt, 30);
            rig.finish();

            // The template has left out the output's reasoning, and what opened it.
            prompt.resize(length - dropped);
            EXPECT_EQ(rig.hit(joined(prompt, text_of(2, 20))),
                      (length - std::max(dropped, 1)) / kPage * kPage)
                << length << " less " << dropped;
        }
    }
}

TEST_P(Resuming, TheNextTurnReusesTheOutputThatItGoesOnFrom) {
    Rig rig = make_rig();
    Text talk;
    for (int turn = 0; turn < 10; ++turn) {
        const auto said = static_cast<int>(talk.size());
        talk = joined(talk, text_of(turn, 13));
        const RequestId request = rig.submit(talk, 30 + turn);
        rig.finish();

        // The last token has no KV, and no state has taken in the drafts before it.
        const int certain = std::max(0, said - 1 - options.speculation.depth);
        EXPECT_GE(rig.cached_tokens[request], certain / kPage * kPage) << turn;
        for (const ScoredToken& token : rig.answers[request].tokens) {
            talk.push_back(token.id);
        }
    }
}

TEST_P(Resuming, ChoicesComputeTheirPromptOnce) {
    for (const bool prefix_cache : {true, false}) {
        options.prefix_cache = prefix_cache;
        Rig rig = make_rig();
        rig.scheduler.submit({.prompt = text_of(1, 99), .max_new_tokens = 1, .choices = 7});
        EXPECT_EQ(rig.finish(), 99 + 6 * (3 + replayed()));
    }
}

TEST_P(Resuming, ABurstComputesItsCommonPrefixOnce) {
    // Some come only when the first has passed the start of it.
    for (const int steps_between : {0, 2}) {
        Rig rig = make_rig();
        rig.submit(joined(text_of(0, 75), text_of(1, 40)));
        for (int step = 0; step < steps_between; ++step) {
            rig.step();
        }
        for (int other = 2; other <= 5; ++other) {
            rig.submit(joined(text_of(0, 75), text_of(other, 40)));
        }
        EXPECT_EQ(rig.finish() + steps_between * options.chunk_size, 115 + 4 * (43 + replayed()));
    }
}

TEST_P(Resuming, ARequestThatBranchesLeavesAPointForTheNext) {
    Rig rig = make_rig();
    for (const auto& [branch, skipped] : {std::pair(1, 0), {2, 0}, {3, 72}}) {
        const Text prompt = joined(text_of(0, 75), text_of(branch, 40));
        EXPECT_EQ(rig.scheduler.peek({prompt}).tokens, skipped);
        EXPECT_EQ(rig.scheduler.offer({prompt}).prefix.tokens, skipped);
        EXPECT_EQ(rig.hit(prompt), skipped);
    }
}

TEST_P(Resuming, APeekInPartsPassesPagesThatHaveNoPoint) {
    Rig rig = make_rig();
    const Text prompt = joined(text_of(0, 33), text_of(1, 100));
    rig.hit(text_of(0, 33));
    rig.hit(prompt);

    CachedPrefix found;
    for (const auto& [part, skipped] : {std::pair(16, 0), {48, 32}, {96, 32}, {128, 128}}) {
        found = rig.scheduler.peek({std::span(prompt).first(part)}, found);
        EXPECT_EQ(found.matched, part);
        EXPECT_EQ(found.tokens, skipped);
    }
}

TEST_P(Resuming, ScopesKeepPointsApart) {
    Rig rig = make_rig();
    ask(rig, text_of(1, 41), "", "a");
    EXPECT_EQ(ask(rig, text_of(1, 90), "", "b"), 0);

    // Both scopes have these pages now.
    EXPECT_EQ(ask(rig, text_of(1, 41), "", "b"), 0);
    EXPECT_EQ(ask(rig, text_of(1, 41), "", "a"), 40);
}

TEST_P(Resuming, APreemptedRequestResumesNearWhereItWas) {
    options.max_running = 2;
    Rig rig = make_rig();
    rig.submit(text_of(1, 10), 200);
    const Request victim = {.prompt = text_of(2, 10), .max_new_tokens = 200};
    const RequestId request = rig.scheduler.submit(victim);
    while (rig.answers[request].tokens.size() < 100) {
        rig.step();
    }

    rig.scheduler.submit({.prompt = text_of(3, 2), .max_new_tokens = 1, .tenant = "other"});
    int longest = 0;
    for (Rows rows = rig.step(); !rows.empty(); rows = rig.step()) {
        longest = std::max(longest, std::ranges::max(rows));
    }
    EXPECT_EQ(rig.scheduler.stats().preemptions, 1);
    EXPECT_LE(longest, kPage + options.speculation.depth + replayed());
    EXPECT_TRUE(rig.answers[request] == FakeModel::solo(victim));
}

TEST_P(Resuming, RequestsThatPreemptEachOtherEndEvenWithoutPoints) {
    options.pages = 12;
    options.groups.resume_points = 0;
    Rig rig = make_rig();
    for (int tenant = 0; tenant < 4; ++tenant) {
        rig.scheduler.submit({.prompt = text_of(tenant, 10),
                              .max_new_tokens = 80,
                              .tenant = std::to_string(tenant)});
    }
    for (int steps = 0; !rig.step().empty(); ++steps) {
        ASSERT_LT(steps, 1000);
    }
    EXPECT_GT(rig.scheduler.stats().preemptions, 3);
    EXPECT_EQ(rig.scheduler.stats().queued, 0);
}

TEST_P(Resuming, AVeryLongPromptLeavesSparesOnlyWhereThereIsRoom) {
    options.pages = 2000;
    options.chunk_size = 1024;
    options.groups.resume_points = 12;
    Rig rig = make_rig();
    for (int talk = 1; talk <= 3; ++talk) {
        rig.hit(text_of(talk, 33));
    }
    rig.hit(text_of(0, 15'000));

    for (int talk = 1; talk <= 3; ++talk) {
        EXPECT_EQ(rig.scheduler.peek({text_of(talk, 33)}).tokens, 32);
    }
    EXPECT_EQ(rig.scheduler.peek({text_of(0, 4000)}).tokens, 3072);
}

TEST_P(Resuming, OneTenantsShortPromptsLeaveTheOthersHalfOfThePoints) {
    for (const int host_points : {0, 4}) {
        options.host_pages = 10 * host_points;
        options.groups.host_resume_points = host_points;
        Rig rig = make_rig();
        for (int talk = 0; talk < 4; ++talk) {
            ask(rig, text_of(talk, 32), std::to_string(talk));
        }
        for (int flood = 10; flood < 110; ++flood) {
            ask(rig, text_of(flood, kPage + 1), "hog");
        }
        for (int talk = 0; talk < 3; ++talk) {
            EXPECT_EQ(rig.scheduler.peek({text_of(1 + talk, 32)}).tokens, 32);
        }
    }
}

TEST_P(Resuming, APointLeavesWithItsPage) {
    options.pages = 12;
    Rig rig = make_rig();
    ask(rig, text_of(1, 33), "idle");
    EXPECT_EQ(rig.scheduler.stats().resume_points, 2);

    ask(rig, text_of(2, 90), "busy");
    EXPECT_EQ(rig.scheduler.stats().resume_points, 2);
}

TEST_P(Resuming, APointComesBackFromHostMemoryWithItsPages) {
    options.pages = 12;
    options.host_pages = 30;
    options.groups.host_resume_points = 4;
    Rig rig = make_rig();
    rig.hit(text_of(1, 33));
    rig.hit(text_of(2, 90));
    EXPECT_EQ(rig.hit(text_of(1, 33)), 32);
}

TEST_P(Resuming, ARequestThatFailsLeavesNoPointAndSpoilsNoCachedPage) {
    Rig rig = make_rig();
    const Text whole = text_of(1, 121);
    rig.hit(whole);

    // Its fault shows only after it has left a point in the middle of the other's pages.
    const RequestId failing = rig.submit(joined(text_of(1, 40), text_of(2, 40)));
    rig.step();
    rig.step();
    EXPECT_EQ(rig.scheduler.peek({text_of(1, 41)}).tokens, 40);
    rig.model.spoil(failing);
    rig.finish();
    EXPECT_EQ(rig.scheduler.peek({text_of(1, 41)}).tokens, 0);

    // This one fails while it computes those pages again.
    rig.model.spoil(rig.submit(text_of(1, 60)));
    rig.finish();
    EXPECT_EQ(rig.hit(whole), 120);
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutStates, Resuming,
                         testing::Combine(testing::Bool(),
                                          testing::Values(DraftMethod::none, DraftMethod::mtp)));

}  // namespace
}  // namespace halfbyte
