// Steps as graphs, on emulated chips.

#include <gtest/gtest.h>

#include <deque>
#include <numeric>

#include "device/gpu/gpu_ranks.h"
#include "engine/replay_checker.h"
#include "engine/runner/workload.h"
#include "scheduler/fake_constraint.h"

namespace halfbyte {
namespace {

const std::string kReplayedFixture = "glm-quark-mxfp4";

/// A GPU whose steps are neither padded nor replayed.
class WithoutGraphs final : public ForwardingBackend {
public:
    using ForwardingBackend::ForwardingBackend;
    bool has_graphs() const override { return false; }

private:
    void execute(const AnyOp& call) override { device().run(call); }
    void execute_fused(const FusedOp& call) override { device().run(call); }
};

/// More than run at once, with prefixes in common. One has its masks late. The last has no
/// noise for its drafts to share, so it takes many steps that are alike.
std::vector<Request> churning_requests() {
    std::vector<Request> requests;
    for (const auto& [length, new_tokens] : {std::pair(3, 9), {5, 6}, {2, 8}, {5, 12}}) {
        Request& request = requests.emplace_back();
        request.prompt.resize(length);
        std::iota(request.prompt.begin(), request.prompt.end(), 1);
        request.sampling = {.frequency_penalty = 0.2F, .temperature = 4, .seed = requests.size()};
        request.max_new_tokens = new_tokens;
    }
    requests[1].constraint = std::make_shared<FakeConstraint>(384);
    requests.back().sampling.temperature = 0;
    return requests;
}

/// Returns the engine's counts, and the last request's cached tokens.
std::pair<EngineStats, int> expect_same_bits_as_without_graphs(gpu::Chip chip, const Layout& layout,
                                                               const SizingOptions& sizing) {
    GpuRanks plain(chip, kReplayedFixture, layout, sizing, [](int /*rank*/, auto gpu) {
        return std::make_unique<WithoutGraphs>(std::move(gpu));
    });
    const ReplayChecker* first = nullptr;
    GpuRanks replayed(chip, kReplayedFixture, layout, sizing, [&](int rank, auto gpu) {
        auto checker = std::make_unique<ReplayChecker>(std::move(gpu));
        if (rank == 0) {
            first = checker.get();
        }
        return checker;
    });

    const std::vector<Update> wanted = plain.model.run(churning_requests());
    const std::vector<Update> got = replayed.model.run(churning_requests());
    for (std::size_t i = 0; i < wanted.size(); ++i) {
        EXPECT_EQ(got[i].finish, Finish::length) << got[i].error;
        EXPECT_TRUE(got[i].tokens == wanted[i].tokens) << "request " << i;
    }
    EXPECT_LE(first->walks(), first->keys() + 1) << "once for each key, and in the rehearsal";
    EXPECT_LT(first->walks(), first->replays());
    return {replayed.model.stats(), got.back().cached_tokens};
}

TEST(GpuReplay, GivesTheSameBitsWithDraftsPrefixHitsAndPreemption) {
    const auto [stats, cached_tokens] = expect_same_bits_as_without_graphs(gpu::Chip::sm_90, {},
                                                                           {.max_running = 3,
                                                                            .page_size = 2,
                                                                            .max_total_tokens = 22,
                                                                            .speculation = mtp(2),
                                                                            .plan_ahead = true});
    EXPECT_GT(stats.preemptions, 0);
    EXPECT_GT(cached_tokens, 0);
    EXPECT_EQ(stats.drafts.deepest(), 2);
}

TEST(GpuReplay, GivesTheSameBitsInTwoAttentionGroups) {
    expect_same_bits_as_without_graphs(gpu::Chip::gfx950,
                                       {.tp = 2, .dp = 2, .ep = 2, .dp_attention = true},
                                       {.max_running = 4,
                                        .page_size = 2,
                                        .max_total_tokens = 64,
                                        .speculation = mtp(1),
                                        .plan_ahead = true});
}

TEST(GpuReplay, CountsNoPaddingInTheExpertsLoad) {
    GpuRanks ranks(gpu::Chip::gfx942, kReplayedFixture,
                   {.tp = 2, .dp = 2, .ep = 2, .dp_attention = true},
                   {.max_running = 8, .max_total_tokens = 64, .speculation = mtp(2)});
    const std::unique_ptr<Executor> group = std::move(ranks.workers.executors().back());
    StepPlan plan = plan_of({.streams = 3, .depth = 1, .drafts = 2}, group->capacity(), {}, 0);
    plan.entries[1].next_drafts = 1;

    const MoeConfig& moe = *ranks.config.moe;
    for (int step = 0; step < 2; ++step) {
        const std::vector<std::int32_t> load = group->run(plan).expert_load;
        const auto rows_of_layer = [&](int layer) {
            const auto experts = std::span(load).subspan(layer * moe.experts, moe.experts);
            return std::reduce(experts.begin(), experts.end()) / moe.top_k;
        };
        EXPECT_EQ(rows_of_layer(ranks.config.layer_count() - 1), 3 * 3);
        EXPECT_EQ(rows_of_layer(ranks.config.layer_count()), 2 + 1 + 2);
    }
}

/// What the first of two ranks does in three steps with drafts, once they recur.
gpu::Device::Counts steady_counts(int prompt_length) {
    GpuRanks ranks(gpu::Chip::gfx950, kReplayedFixture, {.tp = 2},
                   {.max_running = 1, .page_size = 1, .speculation = mtp(2), .plan_ahead = true});
    const std::unique_ptr<Executor> executor = std::move(ranks.workers.executors().front());
    const Capacity capacity = executor->capacity();
    Scheduler scheduler({1, capacity.pages, 1, capacity.chunk_size, true, capacity.speculation, 0,
                         capacity.keeps_page_tables});
    scheduler.submit({.prompt = std::vector<TokenId>(prompt_length, 3), .max_new_tokens = 99});

    // Each step but the first is planned ahead.
    const auto run = [&](int steps) {
        std::deque<StepPlan> plans;
        for (int step = 0; step <= steps; ++step) {
            if (step < steps) {
                executor->start(plans.emplace_back(scheduler.plan().value()));
            }
            if (step > 0) {
                scheduler.commit(executor->finish());
            }
        }
    };
    run(3);
    ranks.first_device->counts() = {};
    run(3);
    return ranks.first_device->counts();
}

TEST(GpuReplay, MakesASteadyStepOneUploadAndOneGraphAtAnyDepth) {
    const gpu::Device::Counts shallow = steady_counts(2);
    EXPECT_EQ(shallow.uploads, 3);
    EXPECT_EQ(shallow.graph_launches, 3);
    EXPECT_EQ(shallow.recordings, 0);
    EXPECT_EQ(shallow.launched_singly, 0);

    fmt::print("{} bytes uploaded a step\n", shallow.uploaded_bytes / 3);
    EXPECT_EQ(steady_counts(20).uploaded_bytes, shallow.uploaded_bytes);
}

class GpuGraphs : public testing::Test {
protected:
    /// Adds 1 to the total. Returns whether the device asked for the ops.
    bool walks(const std::string& key) {
        bool asked = false;
        backend.replay(key, [&] {
            asked = true;
            backend.run(op::Sum{std::array{total, one}, total});
        });
        return asked;
    }

    GpuBackend backend{gpu::make_emulated_driver(gpu::Chip::gfx950)};
    Floats one = backend.constant(std::vector<float>{1}, 1);
    Floats total = backend.allocate<float>(1);
};

TEST_F(GpuGraphs, AreFoundByKeyAndRunInTurnWithOtherOps) {
    EXPECT_TRUE(walks("a"));
    backend.run(op::Sum{std::array{total, total}, total});
    EXPECT_FALSE(walks("a"));
    EXPECT_TRUE(walks(""));
    EXPECT_TRUE(walks(""));
    EXPECT_EQ(backend.download(total).front(), 5);
}

TEST_F(GpuGraphs, MakeWayForNewOnesOnceTheyAreTheLongestUnused) {
    for (std::size_t key = 0; key <= gpu::GraphCache::kMostKept; ++key) {
        EXPECT_EQ(walks("busy"), key == 0);
        EXPECT_TRUE(walks(std::to_string(key)));
    }
    EXPECT_FALSE(walks("2"));
    EXPECT_TRUE(walks("1"));
}

TEST_F(GpuGraphs, AreNotMadeInARehearsalNorKeptWhenTheirLaunchesWouldChange) {
    backend.device().rehearse([&] { walks("a"); });
    EXPECT_TRUE(walks("a"));
    backend.choices().set({}, 0, 1);
    EXPECT_TRUE(walks("a"));
    backend.reserve({});
    EXPECT_TRUE(walks("a"));
    EXPECT_FALSE(walks("a"));
}

}  // namespace
}  // namespace halfbyte
