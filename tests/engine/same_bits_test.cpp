// A request's tokens and log-probabilities must not depend on anything but the request.

#include <gtest/gtest.h>

#include <algorithm>

#include "device/cpu/cpu_backend.h"
#include "engine/loaded_model.h"
#include "engine/varied_requests.h"

namespace halfbyte {
namespace {

struct Subject {
    const char* model;
    CacheFormat cache;
    DraftMethod drafts = DraftMethod::mtp;
};

class SameBits : public testing::TestWithParam<Subject> {
protected:
    static LoadedModel load(SizingOptions sizing, int threads, bool prefix_cache) {
        sizing.cache_format = GetParam().cache;
        sizing.max_running = 8;
        return {kFixtureModels / GetParam().model,
                make_cpu_backend(find_kernels("auto"), threads),
                sizing,
                {.prefix_cache = prefix_cache}};
    }

    std::vector<Update> run_each_alone() const {
        LoadedModel model = load({}, 1, false);
        std::vector<Update> results(requests.size());
        std::ranges::transform(requests, results.begin(),
                               [&](const Request& request) { return model.run(request); });
        return results;
    }

    void expect_unchanged(const std::vector<Update>& results) const {
        for (std::size_t i = 0; i < requests.size(); ++i) {
            EXPECT_EQ(results[i].tokens.size(), 24) << results[i].error;
            EXPECT_TRUE(results[i].tokens == alone[i].tokens) << "request " << i;
            EXPECT_TRUE(results[i].prompt_scores == alone[i].prompt_scores) << "request " << i;
        }
    }

    const std::vector<Request> requests = varied_requests();
    const std::vector<Update> alone = run_each_alone();
};

TEST_P(SameBits, InACrowdOnAnyThreads) {
    for (const int threads : {1, 2, 7}) {
        expect_unchanged(load({}, threads, false).run(requests));
    }
}

TEST_P(SameBits, InAnyChunksAndPages) {
    expect_unchanged(load({.chunk_size = 1, .page_size = 64}, 1, false).run(requests));
    expect_unchanged(load({.chunk_size = 37, .page_size = 1}, 2, false).run(requests));
}

TEST_P(SameBits, FromThePrefixCache) {
    LoadedModel model = load({}, 2, true);
    expect_unchanged(model.run(requests));

    const std::vector<Update> again = model.run(requests);
    expect_unchanged(again);
    EXPECT_EQ(again[0].cached_tokens, 256);
}

TEST_P(SameBits, FromHostMemory) {
    LoadedModel model = load({.page_size = 8,
                              .max_total_tokens = 320,
                              .speculation = {GetParam().drafts, 2},
                              .host_cache = {.enabled = true, .ratio = 8},
                              .resume_points = 3},
                             1, true);
    Request crowding = requests[0];
    std::ranges::reverse(crowding.prompt);
    model.run(requests[0]);
    model.run(crowding);

    const Update again = model.run(requests[0]);
    EXPECT_TRUE(again.tokens == alone[0].tokens);
    EXPECT_GE(again.cached_tokens, 256);
}

/// A template may drop the tokens that opened the model's turn, and the reasoning after them.
TEST_P(SameBits, InAConversationThatReusesAllButAPageOfItsLastPrompt) {
    LoadedModel cold = load({}, 1, false);
    LoadedModel warm = load({.speculation = {GetParam().drafts, 3}}, 1, true);

    Request turn = requests[1];
    turn.prompt.resize(49, 7);
    std::vector<ScoredToken> answer = warm.run(turn).tokens;
    for (const int dropped : {2, 0, 4}) {
        const int kept = static_cast<int>(turn.prompt.size()) - dropped;
        turn.prompt.resize(kept);
        for (const ScoredToken& token : answer) {
            turn.prompt.push_back(dropped == 0 ? token.id : 100 + dropped);
        }

        const Update next = warm.run(turn);
        EXPECT_GE(next.cached_tokens, kept - 16) << dropped;
        EXPECT_TRUE(next.tokens == cold.run(turn).tokens) << dropped;
        answer = next.tokens;
    }
}

TEST_P(SameBits, WhenPreempted) {
    for (const bool prefix_cache : {false, true}) {
        LoadedModel model = load({.page_size = 4, .max_total_tokens = 330}, 2, prefix_cache);
        expect_unchanged(model.run(requests));
        EXPECT_GT(model.stats().preemptions, 0);
    }
}

TEST_P(SameBits, WithDraftsOfAnyKindAndDepth) {
    const DraftMethod method = GetParam().drafts;
    std::int64_t preemptions = 0;
    for (int depth = 1; depth <= kMaxDrafts + 1; ++depth) {
        const Speculation speculation = {.method = method,
                                         .depth = std::min(depth, kMaxDrafts),
                                         .automatic = depth > kMaxDrafts};
        const bool tight = depth % 2 == 1;
        LoadedModel model = load({.chunk_size = tight ? 37 : 512,
                                  .page_size = tight ? 4 : 16,
                                  .max_total_tokens = tight ? 330 : 4096,
                                  .speculation = speculation},
                                 2, true);
        expect_unchanged(model.run(requests));
        preemptions += model.stats().preemptions;
        if (!speculation.automatic) {
            EXPECT_EQ(model.stats().drafts.deepest(), depth);
            EXPECT_GT(model.stats().drafts.total_accepted(), 0);
        }
    }
    EXPECT_GT(preemptions, 0);
}

TEST_P(SameBits, WhenStepsArePlannedAhead) {
    for (const int depth : {0, 1, 3, kMaxDrafts}) {
        const DraftMethod method = depth > 0 ? GetParam().drafts : DraftMethod::none;
        LoadedModel model = load({.chunk_size = 37,
                                  .page_size = 4,
                                  .max_total_tokens = depth == 3 ? 330 : 4096,
                                  .speculation = {.method = method, .depth = depth},
                                  .plan_ahead = true},
                                 1, true);
        expect_unchanged(model.run(requests));
    }
}

TEST_P(SameBits, OnlyWithTheSameSeedAndChoice) {
    LoadedModel model = load({}, 1, true);
    Request other_seed = requests[1];
    ++other_seed.sampling.seed;
    Request other_choice = requests[1];
    ++other_choice.sampling.choice;

    EXPECT_FALSE(model.run(other_seed).tokens == alone[1].tokens);
    EXPECT_FALSE(model.run(other_choice).tokens == alone[1].tokens);
}

INSTANTIATE_TEST_SUITE_P(Fixtures, SameBits,
                         testing::Values(Subject{"glm-quark-mxfp4", CacheFormat::fp8_e4m3},
                                         Subject{"glm-mixed", CacheFormat::bf16},
                                         Subject{"qwen3-moe", CacheFormat::bf16,
                                                 DraftMethod::ngram}));

INSTANTIATE_TEST_SUITE_P(
    NewerFamilies, SameBits,
    testing::Values(Subject{"glm5-next", CacheFormat::fp8_e4m3},
                    Subject{"qwen3-5-moe-wide", CacheFormat::bf16},
                    Subject{"deepseek-v4", CacheFormat::fp8_e4m3},
                    Subject{"gpt-oss-wide", CacheFormat::bf16, DraftMethod::ngram},
                    Subject{"kimi-k25", CacheFormat::fp8_e4m3, DraftMethod::ngram}));

}  // namespace
}  // namespace halfbyte
