// A wrong MTP layer would cost only speed, so its drafts are checked themselves.

#include <gtest/gtest.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "device/cpu/cpu_backend.h"
#include "device/reference/reference_backend.h"
#include "engine/loaded_model.h"
#include "engine/runner/unscheduled_pages.h"

namespace halfbyte {
namespace {

constexpr int kPageSize = 4;

/// Drives a rank through one sequence, by plans made by hand.
class Stepper {
public:
    explicit Stepper(const std::filesystem::path& folder)
        : runner_(read_model_config(folder / "config.json"), Checkpoint(folder),
                  make_reference_backend(),
                  {.max_running = 1, .page_size = kPageSize, .speculation = mtp(kMaxDrafts)}) {}

    /// Runs `tokens` from `start`, and drafts after the token that follows them.
    std::vector<ScoredToken> draft(int start, std::vector<TokenId> tokens, int depth,
                                   std::vector<LogitBias> bias = {}) {
        const Sampling greedy = {
            .logit_bias = std::move(bias), .temperature = 0, .top_logprobs = 5};
        PlanEntry entry = {.start = start,
                           .tokens = std::move(tokens),
                           .pages = start > 0 ? last_.pages : std::vector<PageId>(),
                           .windows = start > 0 ? last_.windows : std::vector<WindowPatch>(),
                           .samples = true,
                           .sampling = std::make_shared<const Sampling>(greedy),
                           .next_drafts = depth};
        entry.mtp_entries = entry.end() - std::max(start, 1);
        pages_.extend(entry);
        last_ = entry;
        return runner_.run({{entry}}).entries.at(0).drafts;
    }

private:
    ModelRunner runner_;
    const Capacity capacity_ = runner_.capacity();
    UnscheduledPages pages_{capacity_};
    PlanEntry last_;
};

void expect_top5(const ScoredToken& draft, const Json& expected, std::size_t row) {
    for (std::size_t rank = 0; rank < draft.top.size(); ++rank) {
        ASSERT_NEAR(draft.top[rank].logprob, expected["top5_logprobs"][row][rank], 1e-3) << row;
    }
    EXPECT_EQ(draft.top.at(0).id, expected["top5_ids"][row][0]);
}

/// Those of the first steps of one request, with so many steps in flight.
std::vector<ScoredToken> scheduled_drafts(const char* fixture, std::size_t in_flight) {
    const std::filesystem::path folder = kFixtureModels / fixture;
    ModelRunner runner(
        read_model_config(folder / "config.json"), Checkpoint(folder), make_reference_backend(),
        {.max_running = 1, .page_size = 4, .speculation = mtp(3), .plan_ahead = true});
    Scheduler scheduler(scheduler_options(runner.capacity()));

    // So hot that the noise, which a draft shares, decides about half of the tokens.
    scheduler.submit({.prompt = {4, 8, 15}, .sampling = {.temperature = 4}, .max_new_tokens = 99});
    std::deque<StepPlan> plans;
    std::vector<ScoredToken> drafts;
    while (drafts.size() < 45) {
        runner.start(plans.emplace_back(scheduler.plan().value()));
        if (plans.size() == in_flight) {
            const StepOutput output = runner.finish();
            std::ranges::copy(output.entries.at(0).drafts, std::back_inserter(drafts));
            scheduler.commit(output);
            plans.pop_front();
        }
    }
    const DraftCounts counts = scheduler.stats().drafts;
    EXPECT_GT(counts.accepted[1], 0);
    EXPECT_LT(counts.accepted[0], counts.drafted[0]);
    return drafts;
}

// Wrong drafts would change no text.
TEST(DraftsOfStepsPlannedAhead, AreThoseOfStepsPlannedInTurn) {
    EXPECT_TRUE(scheduled_drafts("glm-quark-mxfp4", 2) == scheduled_drafts("glm-quark-mxfp4", 1));
    for (const char* fixture : kStatefulDrafters) {
        EXPECT_TRUE(scheduled_drafts(fixture, 2) == scheduled_drafts(fixture, 1)) << fixture;
    }
}

class Drafts : public testing::TestWithParam<const char*> {
protected:
    const std::filesystem::path folder = kFixtureModels / GetParam();
    const Json cases = read_json_file(folder / "expected.json").at("cases");
    Stepper stepper{folder};
};

TEST_P(Drafts, OfTheFirstStepMatchTransformers) {
    for (const Json& expected : cases) {
        std::vector<TokenId> ids = expected["prompt_ids"];
        ids.push_back(expected["greedy"]["ids"][0]);
        for (int row = 0; row + 1 < std::ssize(ids); ++row) {
            const LogitBias forced = {ids[row + 1], 100};
            expect_top5(stepper.draft(row, {ids[row]}, 1, {forced}).at(0), expected["mtp"], row);
        }
    }
}

TEST_P(Drafts, OfDeeperStepsMatchPyTorch) {
    std::size_t deepest = 0;
    for (const Json& expected : cases) {
        const std::size_t depth = expected["mtp_chain"]["top5_ids"].size();
        const auto drafts = stepper.draft(0, expected["prompt_ids"], static_cast<int>(depth));
        ASSERT_EQ(drafts.size(), depth);
        for (std::size_t step = 0; step < depth; ++step) {
            expect_top5(drafts[step], expected["mtp_chain"], step);
        }
        deepest = std::max(deepest, depth);
    }
    EXPECT_EQ(deepest, kMaxDrafts);
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Drafts,
                         testing::Values("glm-bf16", "glm-quark-mxfp4", "glm-fp8", "glm-mixed",
                                         "glm4-moe-lite", "deepseek-v3", "deepseek-v32",
                                         "glm5-next", "glm5-next-wide", "qwen3-5",
                                         "qwen3-5-moe-wide", "deepseek-v4", "deepseek-v4-wide"));

LoadedModel load_drafting(const SizingOptions& sizing, const char* fixture = "glm-quark-mxfp4") {
    return {kFixtureModels / fixture, make_cpu_backend(find_kernels("auto"), 1), sizing};
}

/// So hot that the shared noise decides much, and even a random layer's drafts are often right.
Request hot_request(int prompt_length, int new_tokens, std::uint64_t seed) {
    Request request = {.sampling = {.temperature = 3, .seed = seed}, .max_new_tokens = new_tokens};
    for (int i = 0; i < prompt_length; ++i) {
        request.prompt.push_back(i * i % 251);
    }
    return request;
}

void expect_the_same_acceptance(const char* fixture) {
    SCOPED_TRACE(fixture);
    const Request request = hot_request(49, 200, 1);
    const auto accepted_in = [&](LoadedModel& model, int cached_tokens) {
        const DraftCounts before = model.stats().drafts;
        EXPECT_EQ(model.run(request).cached_tokens, cached_tokens);
        return (model.stats().drafts - before).accepted;
    };

    LoadedModel whole = load_drafting({.max_running = 1, .speculation = mtp(5)}, fixture);
    const auto cold = accepted_in(whole, 0);
    EXPECT_GT(cold[2], 0);
    EXPECT_EQ(accepted_in(whole, 48), cold);

    LoadedModel chunked =
        load_drafting({.chunk_size = 7, .max_running = 1, .speculation = mtp(5)}, fixture);
    EXPECT_EQ(accepted_in(chunked, 0), cold);
}

TEST(Acceptance, IsTheSameChunkedAndAfterACacheHit) {
    expect_the_same_acceptance("glm-quark-mxfp4");
    std::ranges::for_each(kStatefulDrafters, expect_the_same_acceptance);
}

TEST(Acceptance, KeepsTheOddsOfTheTarget) {
    constexpr int kDraws = 5000;
    constexpr int kLength = 50;
    constexpr double kChiSquareAtOneInAThousand = 13.8;  // two degrees of freedom

    // Far above the model's own logits, the biases alone set the odds.
    constexpr float kTemperature = 1e4;
    const std::array odds = {0.5, 0.3, 0.2};
    std::vector<Request> requests;
    for (int seed = 0; seed < kDraws / kLength; ++seed) {
        Request& request = requests.emplace_back(hot_request(1, kLength, seed));
        request.sampling.temperature = kTemperature;
        for (TokenId id = 0; id < 3; ++id) {
            const auto logit = static_cast<float>(30 + std::log(odds[id]));
            request.sampling.logit_bias.push_back({id, kTemperature * logit});
        }
    }

    LoadedModel model = load_drafting({.max_running = 16, .speculation = mtp(5)});
    std::array<double, 3> counts{};
    for (const Update& result : model.run(requests)) {
        for (const ScoredToken& token : result.tokens) {
            ++counts.at(token.id);
        }
    }
    double chi_square = 0;
    for (std::size_t id = 0; id < odds.size(); ++id) {
        chi_square += std::pow(counts[id] - kDraws * odds[id], 2) / (kDraws * odds[id]);
    }
    EXPECT_LT(chi_square, kChiSquareAtOneInAThousand);
    EXPECT_GT(model.stats().drafts.accept_length(), 5);
}

}  // namespace
}  // namespace halfbyte
