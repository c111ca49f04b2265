#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "scheduler/scheduler.h"

namespace halfbyte {
namespace {

/// Each slot holds the whole text up to its token, so a page in the wrong place shows.
class TieredModel {
public:
    static constexpr int kPageSize = 2;

    TieredModel(int pages, int host_pages)
        : scheduler({.page_size = kPageSize,
                     .pages = pages,
                     .max_running = 3,
                     .chunk_size = 7,
                     .host_pages = host_pages}),
          device_(pages),
          host_(host_pages) {}

    /// Returns how many of their tokens were cached.
    int run(const std::vector<std::vector<TokenId>>& prompts, const std::string& scope = "") {
        for (const std::vector<TokenId>& prompt : prompts) {
            texts_[scheduler.submit(
                {.prompt = prompt, .max_new_tokens = 1, .cache_scope = scope})] = prompt;
        }
        int cached = 0;
        while (const std::optional<StepPlan> plan = scheduler.plan()) {
            for (const Update& update : scheduler.commit(step(*plan))) {
                cached += update.finish ? update.cached_tokens : 0;
            }
        }
        return cached;
    }

    Scheduler scheduler;
    int restored = 0;

private:
    using Page = std::array<std::vector<TokenId>, kPageSize>;

    StepOutput step(const StepPlan& plan) {
        for (const PageMove& move : plan.moves) {
            Page& page = device_.at(static_cast<int>(move.page));
            (move.to_host ? host_.at(move.place) : page) =
                move.to_host ? page : host_.at(move.place);
            restored += move.to_host ? 0 : 1;
        }
        StepOutput output;
        for (const PlanEntry& entry : plan.entries) {
            const std::vector<TokenId>& text = texts_.at(entry.request);
            for (int position = 0; position < entry.end(); ++position) {
                auto& slot = device_[static_cast<int>(entry.pages[position / kPageSize])]
                                    [position % kPageSize];
                const std::vector<TokenId> prefix(text.begin(), text.begin() + position + 1);
                if (position >= entry.start) {
                    slot = prefix;
                }
                EXPECT_EQ(slot, prefix);
            }
            output.entries.emplace_back().sampled.resize(entry.samples ? 1 : 0);
        }
        return output;
    }

    std::vector<Page> device_;
    std::vector<Page> host_;
    std::map<RequestId, std::vector<TokenId>> texts_;
};

TEST(HostTier, BringsBackWhatTheDeviceEvictedUntilItIsFlushed) {
    const std::vector<TokenId> prompt = {1, 2, 3, 4, 5, 6, 7};
    const std::vector<TokenId> other(7, 9);
    for (const int host_pages : {0, 8}) {
        TieredModel model(4, host_pages);
        model.run({prompt});
        model.run({other});
        EXPECT_EQ(model.run({prompt}), host_pages > 0 ? 6 : 0);
        model.scheduler.flush_cache();
        EXPECT_EQ(model.run({other}), 0);
        EXPECT_EQ(model.run({prompt}), 0);
    }
}

TEST(HostTier, KeepsScopesApart) {
    TieredModel model(3, 16);
    const std::vector<TokenId> prompt = {1, 2, 3, 4, 5};
    model.run({prompt}, "a");
    model.run({{9, 9, 9, 9, 9}});

    EXPECT_EQ(model.run({prompt}, "b"), 0);
    EXPECT_EQ(model.restored, 0);
    EXPECT_EQ(model.run({prompt}, "a"), 4);
    EXPECT_EQ(model.restored, 2);
}

TEST(HostTier, PutsEveryPageInItsPlaceOnRandomWorkloads) {
    std::mt19937 random(3);
    for (const int host_pages : {1, 3, 10, 60}) {
        TieredModel model(9, host_pages);
        for (int round = 0; round < 300; ++round) {
            std::vector<std::vector<TokenId>> prompts(1 + random() % 4);
            for (std::vector<TokenId>& prompt : prompts) {
                prompt.resize(1 + random() % 14);
                std::ranges::generate(prompt, [&] { return random() % 5 == 0 ? 1 : 0; });
            }
            model.run(prompts);
        }
        EXPECT_GT(model.restored, 0) << host_pages;
    }
}

}  // namespace
}  // namespace halfbyte
