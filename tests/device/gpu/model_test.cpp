// The fixture checkpoints on emulated chips, through the real engine.

#include <gtest/gtest.h>

#include <numeric>

#include "device/gpu/emulator/emulated_driver.h"
#include "device/gpu/gpu_backend.h"
#include "device/gpu/gpu_ranks.h"
#include "device/gpu/self_check.h"
#include "device/reference/reference_backend.h"
#include "device/trace/forwarding_backend.h"
#include "engine/expected.h"
#include "engine/loaded_model.h"
#include "engine/varied_requests.h"
#include "runtime/loading/devices.h"
#include "scheduler/fake_constraint.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

using gpu::Chip;

/// Over the prompts that keep clear of ties in the router and the indexer.
double mean_error(LoadedModel& model, const std::string& fixture) {
    std::vector<float> errors;
    for (const Expected& expected : read_expected(kFixtureModels / fixture)) {
        if (expected.name.starts_with("wide")) {
            add_errors(expected, model.run(scoring_request(expected, 1)), errors);
        }
    }
    const double mean = std::reduce(errors.begin(), errors.end(), 0.0) / errors.size();
    fmt::print("{}: mean error {:.4f}\n", fixture, mean);
    return mean;
}

double mean_error(Chip chip, const std::string& fixture, CacheFormat cache = CacheFormat::bf16) {
    LoadedModel model(kFixtureModels / fixture, open_chip(chip),
                      {.cache_format = cache, .chunk_size = 70, .max_running = 1});
    return mean_error(model, fixture);
}

/// Short ones, with every kind of sampling.
std::vector<Request> few_requests() {
    const std::vector<Request> all = varied_requests();
    std::vector<Request> requests = {all[1], all[3], all[5], all[6]};
    for (Request& request : requests) {
        request.max_new_tokens = 6;
    }
    requests[0].constraint = std::make_shared<FakeConstraint>(384);
    return requests;
}

void expect_same_bits(const std::vector<Update>& results, const std::vector<Update>& alone) {
    for (std::size_t i = 0; i < alone.size(); ++i) {
        EXPECT_EQ(results[i].tokens.size(), 6) << results[i].error;
        EXPECT_TRUE(results[i].tokens == alone[i].tokens) << "request " << i;
        EXPECT_TRUE(results[i].prompt_scores == alone[i].prompt_scores) << "request " << i;
    }
}

std::vector<Update> run_one_by_one(LoadedModel& model) {
    std::vector<Update> results;
    for (const Request& request : few_requests()) {
        results.push_back(model.run(request));
    }
    return results;
}

class GpuModel : public testing::TestWithParam<Chip> {};

TEST_P(GpuModel, ServesTheGlmCheckpointsWithinTheBound) {
    for (const char* fixture : {"glm-bf16", "glm-quark-mxfp4", "glm-fp8"}) {
        EXPECT_LT(mean_error(GetParam(), fixture), 0.12) << fixture;
    }
}

/// The chips share out a list of fixtures, unless HALFBYTE_EVERY_CHIP is set.
bool has_turn(Chip chip, std::size_t index) {
    return gpu::kChips[index % gpu::kChips.size()] == chip ||
           std::getenv("HALFBYTE_EVERY_CHIP") != nullptr;
}

TEST_P(GpuModel, ServesTheOtherArchitecturesWithinTheBound) {
    const std::array fixtures = {"glm-mixed",   "glm4-moe-lite",
                                 "deepseek-v3", "deepseek-v32",
                                 "llama",       "qwen2",
                                 "qwen3",       "qwen3-moe",
                                 "granite",     "granite-moe",
                                 "glm5-next",   "glm5-next-wide",
                                 "qwen3-5",     "qwen3-5-moe-wide",
                                 "deepseek-v4", "deepseek-v4-wide",
                                 "gpt-oss",     "gpt-oss-wide",
                                 "kimi-k25",    "kimi-k25-wide"};
    for (std::size_t i = 0; i < fixtures.size(); ++i) {
        if (has_turn(GetParam(), i)) {
            EXPECT_LT(mean_error(GetParam(), fixtures[i]), 0.12) << fixtures[i];
        }
    }
}

/// An emulated GPU, whose memory is the host's, with the reference's float32 attention. BF16 there
/// would tip so many values over to the next FP4 code that it would hide a wrong rounding.
class GpuWithExactAttention final : public ForwardingBackend {
public:
    GpuWithExactAttention(Chip chip, ActivationFormat activations)
        : ForwardingBackend(
              std::make_unique<GpuBackend>(gpu::make_emulated_driver(chip), activations)) {}

    CacheFormat cache_format(CacheFormat /*requested*/) const override { return CacheFormat::f32; }
    Encoding activation_format() const override { return Encoding::f32; }
    Encoding input_format(const Matrix* /*matrix*/) const override { return Encoding::f32; }

private:
    void execute(const AnyOp& call) override {
        if (std::holds_alternative<op::Store>(call) || std::holds_alternative<op::Attend>(call)) {
            device().flush();
            std::visit([&](const auto& args) { reference_->run(args); }, call);
        } else {
            device().run(call);
        }
    }

    std::unique_ptr<Backend> reference_ = make_reference_backend();
};

TEST_P(GpuModel, FollowsQuarksOwnForwardPassWithFp4Activations) {
    const std::filesystem::path folder = "tests/fixtures/quantized/quark-mxfp4";
    const Json quark = read_json_file(folder / "expected.json");
    const std::vector<float> wanted = quark.at("next_logprob_with_fp4_activations");
    const auto mean_error_with = [&](ActivationFormat activations) {
        LoadedModel model(folder, std::make_unique<GpuWithExactAttention>(GetParam(), activations),
                          {.max_running = 1, .max_total_tokens = 64});
        const Update result = model.run(scoring_request({.prompt = quark.at("prompt_ids")}, 1));
        double sum = 0;
        for (std::size_t i = 0; i < wanted.size(); ++i) {
            sum += std::abs(result.prompt_scores.at(i).logprob - wanted[i]);
        }
        return sum / wanted.size();
    };

    // What is left comes from the output head, which takes BF16.
    EXPECT_LT(mean_error_with(ActivationFormat::fp4), 0.01);
    EXPECT_GT(mean_error_with(ActivationFormat::wide), 0.2);
}

void expect_same_bits_when_busy(Chip chip, const char* fixture) {
    SCOPED_TRACE(fixture);
    const auto folder = kFixtureModels / fixture;
    SizingOptions sizing = {
        .cache_format = CacheFormat::fp8_e4m3, .max_running = 4, .max_total_tokens = 1024};
    LoadedModel plain(folder, open_chip(chip), sizing, {.prefix_cache = false});

    sizing.chunk_size = 23;
    sizing.page_size = 4;
    sizing.speculation = mtp(2);
    sizing.plan_ahead = true;
    std::unique_ptr<GpuBackend> backend = open_chip(chip);
    GpuBackend& gpu = *backend;
    auto runner = std::make_unique<ModelRunner>(read_model_config(folder / "config.json"),
                                                Checkpoint(folder), std::move(backend), sizing);
    rehearse_step(*runner, gpu, {});
    const std::size_t at_start = gpu.allocated_bytes();

    std::vector<std::unique_ptr<Executor>> executors;
    executors.push_back(std::move(runner));
    LoadedModel busy(std::move(executors));
    expect_same_bits(busy.run(few_requests()), run_one_by_one(plain));
    EXPECT_EQ(busy.stats().drafts.deepest(), 2);
    EXPECT_EQ(gpu.allocated_bytes(), at_start) << "no step allocates";
}

TEST_P(GpuModel, GivesTheSameBitsInACrowdInChunksAndWithDrafts) {
    expect_same_bits_when_busy(GetParam(), "glm-quark-mxfp4");
    for (std::size_t i = 0; i < kStatefulDrafters.size(); ++i) {
        if (has_turn(GetParam(), i)) {
            expect_same_bits_when_busy(GetParam(), kStatefulDrafters[i]);
        }
    }
}

TEST(GpuModelOnOneChip, RunsOnTwoRanksOverPeerMemory) {
    const std::string fixture = "glm-quark-mxfp4";
    GpuRanks ranks(Chip::sm_90, fixture, {.tp = 2},
                   {.chunk_size = 70,
                    .max_running = 4,
                    .max_total_tokens = 1024,
                    .speculation = mtp(1),
                    .plan_ahead = true});
    EXPECT_LT(mean_error(ranks.model, fixture), 0.12);
    expect_same_bits(ranks.model.run(few_requests()), run_one_by_one(ranks.model));
}

INSTANTIATE_TEST_SUITE_P(Emulated, GpuModel, testing::ValuesIn(gpu::kChips),
                         [](const auto& info) { return std::string(name_of(info.param)); });

TEST(GpuModelOnOneChip, KeepsAnFp8CacheWithinItsBound) {
    EXPECT_LT(mean_error(Chip::gfx950, "glm-quark-mxfp4", CacheFormat::fp8_e4m3), 0.17);
}

TEST(GpuModelOnOneChip, RunsExpertsAndAttentionOnDifferentRanks) {
    GpuRanks ranks(Chip::gfx950, "glm-quark-mxfp4",
                   {.tp = 2, .dp = 2, .ep = 2, .dp_attention = true},
                   {.chunk_size = 70,
                    .max_running = 4,
                    .max_total_tokens = 1024,
                    .speculation = mtp(1),
                    .plan_ahead = true});
    const std::size_t at_start = ranks.first_device->allocated_bytes();
    expect_same_bits(ranks.model.run(few_requests()), run_one_by_one(ranks.model));
    EXPECT_EQ(ranks.first_device->allocated_bytes(), at_start) << "no step allocates";
}

/// The first tokens of a prompt that keeps clear of ties.
Expected start_of_wide_prompt(const std::string& fixture, int length) {
    std::vector<Expected> cases = read_expected(kFixtureModels / fixture);
    std::erase_if(cases, [&](const Expected& one) { return std::ssize(one.prompt) < length; });
    Expected expected = cases.back();
    EXPECT_TRUE(expected.name.starts_with("wide"));
    expected.prompt.resize(length);
    expected.next_logprobs.resize(length - 1);
    return expected;
}

/// Among more than two ranks, a sum of 16 rows or more takes two rounds, and one of fewer takes
/// one.
void expect_many_ranks_to_work(Chip chip, const std::string& fixture, const Layout& layout) {
    GpuRanks ranks(chip, fixture, layout,
                   {.chunk_size = 32,
                    .max_running = 2,
                    .max_total_tokens = 256,
                    .speculation = mtp(1),
                    .plan_ahead = true});
    const std::array prompts = {start_of_wide_prompt(fixture, 19),
                                start_of_wide_prompt(fixture, 3)};
    const std::vector requests = {scoring_request(prompts[0], 3), scoring_request(prompts[1], 3)};
    const std::vector<Update> together = ranks.model.run(requests);

    std::vector<float> errors;
    add_errors(prompts[0], together[0], errors);
    add_errors(prompts[1], together[1], errors);
    EXPECT_LT(std::reduce(errors.begin(), errors.end(), 0.0) / errors.size(), 0.12);

    const Update alone = ranks.model.run(requests[1]);
    EXPECT_TRUE(together[1].prompt_scores == alone.prompt_scores);
    EXPECT_TRUE(together[1].tokens == alone.tokens);
}

TEST(GpuModelOnOneChip, RunsOnFourRanks) {
    expect_many_ranks_to_work(Chip::sm_90, "glm-quark-mxfp4", {.tp = 4});
}

TEST_P(GpuModel, RunsOnEightRanks) {
    expect_many_ranks_to_work(GetParam(), "glm-wide", {.tp = 8});
}

TEST_P(GpuModel, GivesTheSameBitsInCompanyWithFp4Activations) {
    const std::string fixture = "glm-quark-mxfp4";
    LoadedModel model(
        kFixtureModels / fixture,
        std::make_unique<GpuBackend>(gpu::make_emulated_driver(GetParam()), ActivationFormat::fp4),
        {.max_running = 2, .max_total_tokens = 256, .speculation = mtp(1)});
    const std::vector requests = {scoring_request(start_of_wide_prompt(fixture, 19), 3),
                                  scoring_request(start_of_wide_prompt(fixture, 5), 3)};
    const Update together = model.run(requests)[1];
    const Update alone = model.run(requests[1]);

    EXPECT_EQ(alone.tokens.size(), 3) << alone.error;
    EXPECT_TRUE(together.prompt_scores == alone.prompt_scores);
    EXPECT_TRUE(together.tokens == alone.tokens);
}

TEST(GpuModelOnOneChip, RunsOnEightRanksInTwoAttentionGroups) {
    expect_many_ranks_to_work(Chip::gfx950, "glm-wide",
                              {.tp = 8, .dp = 2, .ep = 4, .dp_attention = true});
}

TEST(GpuModelOnOneChip, RunsStreamsStatesAndRoutingByTokenOnSeveralRanks) {
    expect_many_ranks_to_work(Chip::sm_90, "glm5-next-wide", {.tp = 4});
    expect_many_ranks_to_work(Chip::gfx950, "deepseek-v4-wide",
                              {.tp = 4, .dp = 2, .ep = 2, .dp_attention = true});
}

void expect_to_restore_from_host_memory(const char* fixture, int cached_of_40) {
    SCOPED_TRACE(fixture);
    const auto folder = kFixtureModels / fixture;
    ModelRunner runner(read_model_config(folder / "config.json"), Checkpoint(folder),
                       open_chip(Chip::gfx950),
                       {.cache_format = CacheFormat::fp8_e4m3,
                        .max_running = 1,
                        .page_size = 1,
                        .max_total_tokens = 48,
                        .speculation = mtp(2),
                        .host_cache = {.enabled = true},
                        .resume_points = 3});
    Scheduler scheduler(scheduler_options(runner.capacity()));

    // Samples and drafts, with their log-probabilities. The penalty reads the cached tokens.
    int cached_tokens = 0;
    const auto run = [&](TokenId first, int length) {
        std::vector<TokenId> prompt(length);
        std::iota(prompt.begin(), prompt.end(), first);
        scheduler.submit({.prompt = prompt,
                          .sampling = {.repetition_penalty = 9, .temperature = 0},
                          .max_new_tokens = 4});
        std::vector<ScoredToken> tokens;
        while (const std::optional<StepPlan> plan = scheduler.plan()) {
            const StepOutput output = runner.run(*plan);
            std::ranges::copy(output.entries[0].sampled, std::back_inserter(tokens));
            std::ranges::copy(output.entries[0].drafts, std::back_inserter(tokens));
            cached_tokens = scheduler.commit(output).at(0).cached_tokens;
        }
        return tokens;
    };
    const std::vector<ScoredToken> cold = run(10, 40);
    EXPECT_GT(cold.size(), 4);
    run(100, 44);
    EXPECT_TRUE(run(10, 40) == cold);
    EXPECT_EQ(cached_tokens, cached_of_40);
}

TEST(GpuModelOnOneChip, RestoresIndexerKeysAndDraftStateFromHostMemory) {
    expect_to_restore_from_host_memory("glm-quark-mxfp4", 39);
}

TEST(GpuModelOnOneChip, RestoresStatesAndPoolsFromHostMemory) {
    expect_to_restore_from_host_memory("glm5-next", 36);
}

TEST(GpuModelOnOneChip, TakesItsFractionOfTheMemory) {
    const auto folder = kFixtureModels / "glm-bf16";
    const ModelRunner runner(read_model_config(folder / "config.json"), Checkpoint(folder),
                             open_chip(Chip::gfx950), {.memory_fraction = 0.05});
    const RankMemory& budget = runner.budget();
    const auto taken = static_cast<double>(budget.weights + budget.scratch + budget.cache);
    EXPECT_NEAR(taken / static_cast<double>(budget.free_at_start), 0.05, 0.001);
}

TEST(GpuLinks, ThatDeliverOldValuesFailTheSelfCheck) {
    struct StaleCommunicator : Communicator {
        void exchange(std::span<const Floats> /*outgoing*/, std::span<Floats> incoming,
                      FunctionRef<void()> use) override {
            incoming[1] = first_round;
            use();
        }
        Floats first_round;
    };
    const auto backend = open_chip(Chip::gfx950);
    std::vector<float> values(4096);
    std::iota(values.begin(), values.end(), 1);
    StaleCommunicator communicator;
    communicator.first_round = backend->constant(values, 4096);

    EXPECT_TRUE(fails_with([&] { check_links(*backend, communicator, 0, 2); },
                           {"serve nothing", "Rank 0 does not read what rank 1 has written"}));
}

}  // namespace
}  // namespace halfbyte
