#include "engine/runner/model_runner.h"

#include <gtest/gtest.h>

#include "base/files.h"
#include "device/cpu/cpu_backend.h"
#include "device/reference/reference_backend.h"
#include "engine/loaded_model.h"
#include "engine/runner/offline_prefill.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

const ModelConfig kModel = {.vocab_size = 100, .max_positions = 1000};

Capacity size_for(const SizingOptions& options, std::size_t free_bytes) {
    return fit_to_memory(largest_capacity(kModel, options), options, {.token_bytes = 6},
                         free_bytes);
}

TEST(Sizing, TheCacheTakesHalfOfFreeMemoryButNoMoreThanCanBeUsed) {
    EXPECT_EQ(size_for({.page_size = 10}, 60'000).pages, 300);
    EXPECT_EQ(size_for({.max_running = 2, .page_size = 10}, 60'000).pages, 200);
}

TEST(Sizing, OnlyAToysDefaultCacheIsHeldToItsWeights) {
    const auto pages = [](const SizingOptions& options, std::size_t weight_bytes) {
        return fit_to_weights(largest_capacity(kModel, options), options, weight_bytes).pages;
    };
    EXPECT_EQ(pages({.page_size = 10}, 6'400'000), 10'000);
    EXPECT_EQ(pages({.page_size = 10}, 100'000'000), 25'600);
    EXPECT_EQ(pages({.page_size = 10, .max_total_tokens = 200'000}, 6'400'000), 20'000);
}

TEST(Sizing, TheContextIsTheSmallerOfTheModelsAndThePools) {
    EXPECT_EQ(size_for({.page_size = 10}, 60'000).context_length, 1000);
    EXPECT_EQ(size_for({.page_size = 10}, 6'000).context_length, 300);
    EXPECT_EQ(size_for({.page_size = 10, .max_total_tokens = 95}, 6'000).context_length, 100);
}

TEST(Sizing, AmongTenantsADefaultContextLeavesSomeOfThePoolToOthers) {
    SizingOptions shared = {.page_size = 10, .max_total_tokens = 320, .has_several_tenants = true};
    EXPECT_EQ(size_for(shared, 60'000).context_length, 300);
    shared.context_length = 320;
    EXPECT_EQ(size_for(shared, 60'000).context_length, 320);
    EXPECT_EQ(size_for({.page_size = 10, .has_several_tenants = true}, 60'000).context_length,
              1000);
}

TEST(Sizing, WhatTheUserSetIsKeptOrRefused) {
    EXPECT_EQ(size_for({.context_length = 500}, 6'000).context_length, 500);
    EXPECT_EQ(size_for({.page_size = 10, .max_total_tokens = 5000}, 60'000).pages, 500);

    EXPECT_TRUE(fails_with([] { size_for({.context_length = 700}, 6'000); }, {"700 tokens"}));
    EXPECT_TRUE(fails_with([] { size_for({.max_total_tokens = 700}, 6'000); }, {"700 tokens"}));
    EXPECT_TRUE(
        fails_with([] { size_for({.context_length = 700, .cache_flags = "--window"}, 6'000); },
                   {"lower --window"}));
    EXPECT_TRUE(fails_with([] { size_for({.context_length = 1001}, 60'000); }, {"1001", "1000"}));
    EXPECT_TRUE(fails_with([] { size_for({.max_total_tokens = 64, .context_length = 65}, 60'000); },
                           {"--context-length 65", "--max-total-tokens 64"}));
}

ModelRunner load_runner(const std::filesystem::path& folder) {
    return {read_model_config(folder / "config.json"),
            Checkpoint(folder),
            make_reference_backend(),
            {.max_running = 2}};
}

/// With states of 1,000 bytes, and 10 bytes a token.
Capacity size_with_states(const SizingOptions& options, std::size_t free_bytes) {
    const CacheNeeds needs = {.token_bytes = 6, .state_bytes = 1000};
    Capacity largest = largest_capacity(kModel, options);
    largest.groups.has_states = true;
    return fit_to_memory(fit_requests(largest, options, needs, free_bytes), options, needs,
                         free_bytes);
}

TEST(Sizing, StatesLeaveHalfOfTheCacheToTokensAndEachRequestSomeResumePoints) {
    const Capacity fitted = size_with_states({.page_size = 10, .may_run_fewer = true}, 160'000);
    EXPECT_EQ(fitted.max_running, 10);
    EXPECT_EQ(fitted.groups.resume_points, 30);
    EXPECT_EQ(fitted.pages, 400);
}

TEST(Sizing, RequestsThatTheUserSetAreKeptOrRefused) {
    const Capacity crowded = size_with_states({.max_running = 100, .page_size = 10}, 160'000);
    EXPECT_EQ(crowded.max_running, 100);
    EXPECT_EQ(crowded.groups.resume_points, 7);
    EXPECT_EQ(crowded.context_length, 1000) << "states past their share leave room for tokens";
    EXPECT_TRUE(fails_with([] { size_with_states({.max_running = 200}, 160'000); },
                           {"states of 200 requests", "--max-running-requests"}));
}

TEST(Sizing, DefaultStatesMakeWayForTheTokensThatTheUserSet) {
    const Capacity fitted = size_with_states(
        {.page_size = 10, .max_total_tokens = 9000, .memory_fraction = 0.9, .may_run_fewer = true},
        100'000);
    EXPECT_EQ(fitted.pages, 900);
    EXPECT_EQ(fitted.max_running, 2);
    EXPECT_EQ(fitted.groups.resume_points, 8);
}

TEST(Sizing, PagesHoldWholePooledEntriesAndWindowsKeepTheirOwnSize) {
    const Capacity capacity = largest_capacity(
        read_model_config(kFixtureModels / "deepseek-v4-wide" / "config.json"), {.page_size = 64});
    EXPECT_EQ(capacity.page_size, 128);
    ASSERT_EQ(capacity.groups.windows.size(), 3);
    EXPECT_EQ(capacity.groups.windows.front().page_size, 16);
}

TEST(ModelRunner, AStepCanBePlannedBeforeItsTokenIsKnown) {
    const auto sampling = std::make_shared<const Sampling>(Sampling{.seed = 5});
    const auto step = [&](ModelRunner& runner, int start, std::vector<TokenId> tokens) {
        const PlanEntry entry = {.request_slot = 1,
                                 .start = start,
                                 .tokens = std::move(tokens),
                                 .pages = {PageId{3}},
                                 .samples = true,
                                 .sampling = sampling};
        return runner.run({{entry}}).entries.at(0).sampled.at(0);
    };

    ModelRunner runner = load_runner(kFixtureModels / "glm-bf16");
    const ScoredToken first = step(runner, 0, {4, 8, 15});
    const ScoredToken ahead = step(runner, 3, {kPendingToken});
    EXPECT_EQ(ahead, step(runner, 3, {first.id}));
    EXPECT_NE(ahead, step(runner, 3, {first.id + 1}));
}

/// The final states of every row, with so many prompts in a step.
std::vector<float> states_of(const std::vector<std::vector<TokenId>>& prompts, int max_running) {
    const std::filesystem::path folder = kFixtureModels / "glm-bf16";
    const ModelConfig config = read_model_config(folder / "config.json");
    const OfflinePrefill prefill = {{prompts.begin(), prompts.end()}, max_running};
    ModelRunner runner(config, Checkpoint(folder), make_cpu_backend(find_kernels("auto"), 1),
                       prefill.sizing(config, {}));

    std::vector<float> states;
    prefill.for_each_step(runner.capacity(), [&](const StepPlan& plan, int first_row) {
        EXPECT_EQ(std::ssize(states), first_row * config.hidden_size);
        std::ranges::copy(runner.hidden_states(plan), std::back_inserter(states));
    });
    return states;
}

TEST(OfflinePrefill, PromptsThatShareStepsGetTheStatesThatEachHasAlone) {
    // Steps end inside prompts and between them, and request slots and pages are used again.
    std::vector<std::vector<TokenId>> prompts;
    std::vector<float> alone;
    for (const int length : {100, 120, 90, 1, 2, 3, 110, 17, 300, 33, 290, 65}) {
        std::vector<TokenId>& prompt = prompts.emplace_back();
        for (int position = 0; position < length; ++position) {
            prompt.push_back((length + 7 * position) % 50);
        }
        std::ranges::copy(states_of({prompt}, 1), std::back_inserter(alone));
    }
    ASSERT_FALSE(alone.empty());
    EXPECT_EQ(states_of(prompts, 3), alone);
    EXPECT_EQ(states_of(prompts, 8), alone);
}

TEST(OfflinePrefill, LongPromptsNeedLittleMoreCacheThanOneOfThem) {
    const std::vector<TokenId> prompt(65'536);
    const OfflinePrefill prefill = {{prompt, prompt, prompt}, 16};
    EXPECT_LT(*prefill.sizing(kModel, {}).max_total_tokens, 67'000);
}

TEST(ModelRunner, LoadsOnlyThePartThatItIsAskedFor) {
    const std::filesystem::path folder = kFixtureModels / "glm-bf16";
    const ModelConfig config = read_model_config(folder / "config.json");
    const auto budget = [&](const WeightFilter& only) {
        return ModelRunner(config, Checkpoint(folder), make_cpu_backend(find_kernels("auto"), 1),
                           {.max_total_tokens = 64}, {.only = only})
            .budget();
    };
    const RankMemory whole = budget(nullptr);
    const RankMemory layer =
        budget([](const WeightSpec& spec) { return spec.layer == 1 && !is_mlp(spec.role); });
    EXPECT_LT(layer.weights, whole.weights / config.layers.size());
    EXPECT_LT(layer.cache, whole.cache / 2);
}

/// Overwrites the first bytes of a matrix.
void overwrite(const TempFolder& folder, const std::string& module, std::string_view bytes) {
    const auto offset = Checkpoint(folder.path()).matrix_layout(module).values.offset;
    std::string content = read_text_file(folder / "model.safetensors");
    content.replace(offset, bytes.size(), bytes);
    folder.write("model.safetensors", content);
}

TEST(ModelRunner, ANanInTheModelIsAnErrorNotText) {
    const TempFolder folder(kFixtureModels / "glm-bf16");
    overwrite(folder, "model.layers.1.self_attn.o_proj", "\xC0\x7F");

    const Update result = LoadedModel(folder.path(), make_cpu_backend(find_kernels("auto"), 1), {})
                              .run({.prompt = {1, 2, 3}, .max_new_tokens = 4});
    EXPECT_EQ(result.finish, Finish::error);
    EXPECT_TRUE(result.tokens.empty());
}

TEST(ModelRunner, NeedsOnlyTheFirstOfSeveralMtpLayers) {
    const std::filesystem::path folder = kFixtureModels / "glm-bf16";
    ModelConfig config = read_model_config(folder / "config.json");
    config.mtp_layers = 2;

    EXPECT_NO_THROW(ModelRunner(config, Checkpoint(folder), make_reference_backend(),
                                {.max_total_tokens = 64, .speculation = mtp(1)}));
}

TEST(ModelRunner, AMisshapenMtpLayerIsNamedWithBothShapes) {
    const TempFolder folder(kFixtureModels / "glm-quark-mxfp4");
    std::string content = read_text_file(folder / "model.safetensors");
    content.replace(content.find("[64,128]", content.find("layers.4.eh_proj")), 8, "[128,64]");
    folder.write("model.safetensors", content);

    EXPECT_TRUE(fails_with([&] { load_runner(folder.path()); },
                           {"model.layers.4.eh_proj", "[64, 128]", "[128, 64]"}));
}

}  // namespace
}  // namespace halfbyte
