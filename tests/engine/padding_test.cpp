// Padded steps and patched page tables, on the CPU, where many steps take little time.

#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <set>

#include "device/cpu/cpu_backend.h"
#include "engine/loaded_model.h"
#include "engine/replay_checker.h"

namespace halfbyte {
namespace {

/// A runner with a scheduler of its own.
struct ScheduledRunner {
    ScheduledRunner(const std::filesystem::path& folder, std::unique_ptr<Backend> backend,
                    const SizingOptions& sizing, bool patches)
        : runner(read_model_config(folder / "config.json"), Checkpoint(folder), std::move(backend),
                 sizing),
          scheduler(options_for(runner, patches)) {}

    static SchedulerOptions options_for(const ModelRunner& runner, bool patches) {
        SchedulerOptions options = scheduler_options(runner.capacity());
        options.patches_page_tables = patches;
        return options;
    }

    void start() {
        if (std::optional<StepPlan> plan = scheduler.plan()) {
            runner.start(plans.emplace_back(std::move(*plan)));
        }
    }

    /// Times are made up, so that two schedulers choose the same depths.
    StepOutput finish() {
        StepOutput output = runner.finish();
        output.seconds = 1;
        output.draft_seconds = 0.1;
        scheduler.commit(output);
        plans.pop_front();
        return output;
    }

    ModelRunner runner;
    Scheduler scheduler;
    std::deque<StepPlan> plans;
};

/// Prompts share prefixes, and some come twice at once, so that their pages are merged.
std::vector<Request> next_arrivals(std::mt19937& random) {
    Request request = {.sampling = {.frequency_penalty = 0.2F, .temperature = 4, .seed = random()},
                       .max_new_tokens = static_cast<int>(3 + random() % 25)};
    const auto family = static_cast<int>(random() % 3);
    for (auto length = 1 + random() % 12; length > 0; --length) {
        request.prompt.push_back(family + static_cast<int>(request.prompt.size()) % 4);
    }
    std::vector<Request> arrivals(random() % 3 == 0 ? 2 : 1, request);
    return arrivals;
}

struct ChurnCase {
    const char* name;
    const char* fixture;
    int page_size;
    Speculation speculation;
};

class PaddedSteps : public testing::TestWithParam<ChurnCase> {};

// Wrong drafts would change no text, so whole outputs are compared.
TEST_P(PaddedSteps, GiveTheSameOutputsUnderChurnAndMeetFewKeys) {
    const ChurnCase& churn = GetParam();
    const SizingOptions sizing = {.chunk_size = 16,
                                  .max_running = 11,
                                  .page_size = churn.page_size,
                                  .max_total_tokens = 88,
                                  .speculation = churn.speculation,
                                  .plan_ahead = true};
    const auto cpu = [] { return make_cpu_backend(find_kernels("auto"), 1); };
    auto backend = std::make_unique<ReplayChecker>(cpu());
    const ReplayChecker& checker = *backend;
    ScheduledRunner plain(kFixtureModels / churn.fixture, cpu(), sizing, false);
    ScheduledRunner padded(kFixtureModels / churn.fixture, std::move(backend), sizing, true);
    const std::size_t ahead = churn.speculation.method == DraftMethod::ngram ? 0 : 1;

    std::mt19937 random(3);
    for (int turn = 0; turn < 300; ++turn) {
        if (random() % (turn % 100 < 30 ? 2 : 16) == 0) {
            for (const Request& request : next_arrivals(random)) {
                plain.scheduler.submit(request);
                padded.scheduler.submit(request);
            }
        }
        const std::size_t before = plain.plans.size();
        plain.start();
        padded.start();
        if (plain.plans.size() > (plain.plans.size() > before ? ahead : 0)) {
            const StepOutput wanted = plain.finish();
            const StepOutput got = padded.finish();
            for (std::size_t i = 0; i < wanted.entries.size(); ++i) {
                ASSERT_TRUE(got.entries.at(i).sampled == wanted.entries[i].sampled) << turn;
                ASSERT_TRUE(got.entries.at(i).drafts == wanted.entries[i].drafts) << turn;
            }
        }
    }

    fmt::print("{} padded steps met {} keys\n", checker.replays(), checker.keys());
    EXPECT_GT(padded.scheduler.stats().preemptions, 0);
    EXPECT_GT(checker.replays(), 150);
    EXPECT_LT(checker.keys(), checker.replays() / 3);
}

INSTANTIATE_TEST_SUITE_P(
    All, PaddedSteps,
    testing::Values(ChurnCase{"NoDrafts", "qwen3-moe", 2, {}},
                    ChurnCase{"Ngrams", "llama", 4, {DraftMethod::ngram, 3}},
                    ChurnCase{"Mtp", "glm-quark-mxfp4", 1, mtp(3)},
                    ChurnCase{"MtpOfChosenDepth", "deepseek-v32", 4, {DraftMethod::mtp, 2, true}},
                    ChurnCase{"Windows", "gpt-oss", 2, {DraftMethod::ngram, 2}},
                    ChurnCase{"StatesAndPools", "glm5-next", 4, mtp(3)},
                    ChurnCase{"CompressedAttention", "deepseek-v4", 2, mtp(2)}),
    [](const auto& info) { return std::string(info.param.name); });

TEST(PaddedSizes, AreFewAndWasteLittle) {
    std::set<int> sizes;
    for (int count = 1; count <= 1024; ++count) {
        const int size = padded_size(count);
        sizes.insert(size);
        EXPECT_GE(size, count);
        EXPECT_LE(size - count, std::max(7, count / 4)) << count;
    }
    EXPECT_EQ(sizes.size(), 27);
}

TEST(PatchedPageTables, LeaveOutOfAPlanWhatEarlierOnesHad) {
    ScheduledRunner model(kFixtureModels / "llama", make_cpu_backend(find_kernels("auto"), 1),
                          {.max_running = 1, .page_size = 2}, true);
    model.scheduler.submit({.prompt = std::vector<TokenId>(100, 7), .max_new_tokens = 9});
    for (const auto& [kept, added] : {std::pair(0, 50), {50, 1}, {51, 0}, {51, 1}}) {
        model.start();
        EXPECT_EQ(model.plans.back().entries.at(0).kept_pages, kept);
        EXPECT_EQ(std::ssize(model.plans.back().entries.at(0).pages), added);
        model.finish();
    }
}

}  // namespace
}  // namespace halfbyte
