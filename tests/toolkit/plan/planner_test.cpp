#include "toolkit/plan/planner.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "base/result_file.h"
#include "device/cpu/cpu_backend.h"
#include "model/inspect.h"
#include "support/errors.h"
#include "support/temp_folder.h"
#include "toolkit/common/declared_checkpoint.h"
#include "toolkit/plan/deployment.h"
#include "toolkit/plan/forecast_report.h"
#include "toolkit/plan/simulation.h"
#include "toolkit/plan/steady_state.h"
#include "toolkit/report/results.h"

namespace halfbyte::plan {
namespace {

/// The widest fixture, on a device so slow that its steps take milliseconds.
class Planner : public testing::Test {
protected:
    Forecast forecast_of(const Layout& layout, const bench::WorkloadOptions& workload) const {
        return forecast(layout, config, checkpoint, *device, bench::Workload(workload), question);
    }

    const std::filesystem::path folder = "tests/fixtures/models/glm-wide";
    const ModelConfig config = read_model_config(folder / "config.json");
    const Checkpoint checkpoint{folder};
    const std::unique_ptr<Backend> device = make_cpu_backend(find_kernels("auto"), 1);

    Question question = {.hardware = {"toy", "", 1e9, 1e8, 1e10, 1e10, 1e10, 1e10, 1e8},
                         .sizing = {.chunk_size = 128, .max_running = 16},
                         .accept_length = 3.61};
    const bench::WorkloadOptions chats = {
        .input_len = 200, .output_len = 40, .cache_hit_rate = 0.5, .num_prompts = 200};
};

TEST_F(Planner, PricesAStepAsTheSumOfItsOpsRooflines) {
    DryRun dry_run(config, checkpoint, *device, question.sizing);
    const StepCosts costs(dry_run, config, {}, question.sizing, question.hardware);
    const Peaks peaks = {1e8, {{1e10, 1e10, 1e10}}};

    for (const Workload& step :
         {Workload{.streams = 11, .depth = 3000}, Workload{.rows = 90, .depth = 50}}) {
        double seconds = 0;
        for (const AnyOp& call : dry_run.step(step)) {
            seconds += peaks.least_seconds(dry_run.work(call));
        }
        StepShape shape;
        costs.add_rows(shape, step.depth, step.rows, 1, 0, step.streams);
        EXPECT_NEAR(costs.seconds({&shape, 1}) / seconds, 1, 0.15) << step.name();
    }
}

TEST_F(Planner, ItsSteadyStateIsWhatALongSaturatedRunReaches) {
    for (const Layout& layout : {Layout{}, Layout{.tp = 2, .dp = 2, .dp_attention = true}}) {
        question.sizing.speculation = {DraftMethod::mtp, 3};
        DryRun dry_run(config, checkpoint, *device, question.sizing, layout);
        const StepCosts costs(dry_run, config, layout, question.sizing, question.hardware);
        Deployment deployment = {layout,
                                 &costs,
                                 {4, 40'000, 16, 128, true, {DraftMethod::mtp, 3, false, 48}},
                                 {0.7},
                                 387};

        bench::WorkloadOptions options = chats;
        options.output_len = 200;
        options.num_prompts = 400;
        const bench::Workload workload(options);
        const bench::Point point = simulate(deployment, workload, 1e6, {});
        const SteadyState steady = fastest_steady_state(deployment, Demand::of(workload), {}, {});

        EXPECT_EQ(point.total_output_tokens, 400 * 200);
        EXPECT_EQ(point.cache_hit_rate, 0.5);
        EXPECT_NEAR(steady.request_rate / point.request_throughput, 1, 0.12) << layout.name();

        // A cache of 50 requests forgets a prefix that none of the last 50 has chosen.
        deployment.scheduler.pages = 4000;
        EXPECT_LT(*simulate(deployment, workload, 1e6, {}).cache_hit_rate, 0.5);
    }
}

TEST_F(Planner, KnowsTheMemoryOfARealRank) {
    const ModelRunner real(config, checkpoint, make_cpu_backend(find_kernels("auto"), 1),
                           question.sizing);
    const double whole = forecast_of({}, chats).weight_bytes_per_rank;
    EXPECT_NEAR(whole / real.budget().weights, 1, 0.03);
    EXPECT_LT(forecast_of({.tp = 4}, chats).weight_bytes_per_rank, 0.4 * whole);

    EXPECT_TRUE(mentions(forecast_of({.tp = 3}, chats).why_not, {"heads do not divide"}));
    question.hardware.memory_bytes = whole;
    EXPECT_TRUE(mentions(forecast_of({}, chats).why_not, {"for weights"}));
}

TEST_F(Planner, ABoundLowersTheKneeAndAReplicaRaisesIt) {
    const Forecast unbounded = forecast_of({}, chats);
    question.bound.max_ttft = 0.1;
    const Forecast bounded = forecast_of({}, chats);
    EXPECT_GT(bounded.request_rate, 0);
    EXPECT_LT(bounded.request_rate, 0.9 * unbounded.request_rate);
    EXPECT_LE(bounded.p95_ttft_ms, 100);
    EXPECT_EQ(bounded.limited_by, "the time to first token");
    EXPECT_GT(forecast_of({.dp = 2}, chats).request_rate, 1.7 * bounded.request_rate);

    question.bound.max_ttft = 1e-4;
    EXPECT_EQ(forecast_of({}, chats).output_throughput, 0);
}

TEST_F(Planner, TakesADurationForACountOfRequests) {
    const Forecast found =
        forecast_of({}, {.input_len = 20, .output_len = 10, .request_rates = {2}, .duration = 5});
    EXPECT_EQ(found.output_throughput, 20);
}

TEST_F(Planner, DraftsOnlyIfDraftsAreAccepted) {
    EXPECT_NEAR(Acceptance::from_length(3.61).length(5), 3.61, 1e-6);
    const bench::WorkloadOptions alone = {
        .input_len = 20, .output_len = 500, .num_prompts = 4, .max_concurrency = 1};

    question.uses_mtp = true;
    question.accept_length = 5.5;
    const Forecast good = forecast_of({}, alone);
    EXPECT_GE(good.draft_depth, 3);
    EXPECT_NEAR(good.output_throughput / good.single_stream_speed, 1, 0.1);

    question.accept_length = 1;
    EXPECT_EQ(forecast_of({}, alone).draft_depth, 0);
}

TEST_F(Planner, WritesAFileThatReportsRead) {
    question.gpus = 2;
    std::vector<Forecast> forecasts = {forecast_of({.tp = 3}, chats),
                                       forecast_of({.dp = 2}, chats)};
    rank_forecasts(forecasts);
    const Subject subject = {"wide", "chats", "halfbyte serve", Rental{2, 0.9, 0.5}, "a guess"};
    const TempFolder out;
    write_json_file(out / "plan.json", forecasts_as_json(forecasts, subject, question));

    const report::System system = report::read_results({out / "plan.json"}).systems.at(0);
    EXPECT_TRUE(system.simulated);
    EXPECT_EQ(system.layouts.at(0).serve_command, "halfbyte serve --dp 2");
    EXPECT_EQ(system.pricing->rental.usd_per_gpu_hour, 0.9);
    EXPECT_EQ(system.pricing->rental.utilization, 0.5);
    EXPECT_NEAR(system.layouts.at(0).usd_per_million_output_tokens,
                1000 / forecasts[0].output_throughput, 1e-9);
    EXPECT_FALSE(system.layouts.at(1).fits);
    EXPECT_TRUE(mentions(describe_forecasts(forecasts, subject, question),
                         {"Simulated", "TP3 does not fit"}));
}

/// From its config alone.
struct OtherFamily {
    explicit OtherFamily(const std::string& name)
        : file("tests/fixtures/models/" + name + "/config.json"),
          config(read_model_config(file)),
          checkpoint(declared_checkpoint(file, config)) {}

    std::filesystem::path file;
    ModelConfig config;
    Checkpoint checkpoint;
};

TEST_F(Planner, CountsTheKeysOfWindowsAndPoolsAsTheOpsDo) {
    question.sizing.skip_unneeded_rows = false;
    for (const char* name :
         {"glm5-next", "qwen3-5", "deepseek-v4", "deepseek-v4-wide", "gpt-oss"}) {
        const OtherFamily model(name);
        DryRun dry_run(model.config, model.checkpoint, *device, question.sizing);

        for (const Workload& step :
             {Workload{.rows = 4, .depth = 1020}, Workload{.rows = 128, .depth = 700}}) {
            double keys = 0;
            double scanned = 0;
            for (const AnyOp& call : dry_run.step(step)) {
                const double products = dry_run.work(call).all_multiply_adds();
                if (const auto* args = std::get_if<op::Attend>(&call)) {
                    keys +=
                        products / args->queries.heads / (args->queries.width + args->output.width);
                } else if (const auto* select = std::get_if<op::SelectKeys>(&call)) {
                    scanned += products / select->queries.heads / select->queries.width;
                }
            }

            KeyReads attended;
            KeyReads indexed;
            for (const LayerConfig& layer : model.config.layers) {
                if (layer.attention != AttentionKind::delta_rule) {
                    const KeyPattern pattern(model.config, layer);
                    attended.add(pattern.attended(step.depth, step.depth + step.rows), 1);
                    indexed.add(pattern.scanned(step.depth, step.depth + step.rows), 1);
                }
            }
            EXPECT_NEAR(attended.all, keys, 0.02 * keys) << name << ", " << step.name();
            EXPECT_NEAR(indexed.all, scanned, 0.02 * scanned) << name << ", " << step.name();
        }
    }
}

TEST_F(Planner, ChargesAStateOnceASequenceHoweverManyDraftsItHas) {
    const OtherFamily model("qwen3-5");
    DryRun dry_run(model.config, model.checkpoint, *device, question.sizing);
    const StepCosts costs(dry_run, model.config, {}, question.sizing, question.hardware);
    const auto state_seconds = [&](int rows, int sequences) {
        StepShape with;
        costs.add_rows(with, 100, rows, rows, 0, sequences);
        StepShape without = with;
        without.states = {};
        return costs.seconds({&with, 1}) - costs.seconds({&without, 1});
    };

    const DeltaConfig& delta = *model.config.delta;
    const double layers =
        std::ranges::count(model.config.layers, AttentionKind::delta_rule, &LayerConfig::attention);
    const double read_and_written =
        2.0 * layers * delta.all_values() * delta.key_width * sizeof(float);
    EXPECT_NEAR(state_seconds(1, 10) / (10 * read_and_written / 1e8), 1, 0.1);
    EXPECT_NEAR(state_seconds(4, 10) / state_seconds(1, 10), 1, 1e-6);
}

TEST_F(Planner, LeavesRoomForWindowsAndStatesAsAServerDoes) {
    for (const char* name : {"glm5-next", "deepseek-v4-wide", "gpt-oss"}) {
        SCOPED_TRACE(name);
        const OtherFamily model(name);
        const auto forecast_in = [&](double memory_bytes) {
            question.hardware.memory_bytes = memory_bytes;
            return forecast({}, model.config, model.checkpoint, *device, bench::Workload(chats),
                            question);
        };
        question.sizing.may_run_fewer = true;
        const Forecast roomy = forecast_in(1e12);
        EXPECT_GT(roomy.output_throughput, 0);
        EXPECT_EQ(roomy.max_running, 16);

        const CacheNeeds needs = cache_needs(model.config, {});
        EXPECT_GT(roomy.side_cache_bytes_per_rank, 16 * (needs.state_bytes + window_bytes(needs)));

        const RankMemory budget =
            DryRun(model.config, model.checkpoint, *device, question.sizing).budget();
        const double for_caches = 40.0 * (needs.state_bytes + window_bytes(needs));
        const Forecast tight =
            forecast_in((budget.weights + budget.scratch + for_caches) / question.memory_fraction);
        ASSERT_EQ(tight.why_not, "");
        EXPECT_LT(tight.max_running, 16);
        EXPECT_LE(tight.side_cache_bytes_per_rank + tight.kv_capacity_tokens * needs.token_bytes,
                  for_caches);
    }
}

void expect_replicas_under_load_and_all_ranks_for_one_stream(const std::filesystem::path& file) {
    const ModelConfig config = read_model_config(file);
    Checkpoint checkpoint = declared_checkpoint(file, config);
    pretend_quantized(checkpoint, config, WeightFormat::mxfp4);
    const Question question = {.hardware = find_hardware("mi355x"),
                               .sizing = {CacheFormat::fp8_e4m3, 4096, 256, 64},
                               .uses_mtp = true,
                               .accept_length = 3.61,
                               .bound = {.max_ttft = 5}};
    const bench::Workload busy({.preset = bench::Preset::long_prompts, .num_prompts = 100});
    const auto forecast_of = [&](const Layout& layout) {
        return forecast(layout, config, checkpoint, *make_cpu_backend(find_kernels("auto"), 1),
                        busy, question);
    };

    const Forecast tp8 = forecast_of({.tp = 8});
    const Forecast tp4 = forecast_of({.tp = 4, .dp = 2});
    EXPECT_GT(tp4.output_throughput, tp8.output_throughput);
    EXPECT_GT(tp8.single_stream_speed, tp4.single_stream_speed);
}

TEST(Glm52OnEightMi355x, WantsReplicasUnderLoadAndAllRanksForOneStream) {
    // The architecture's default sizes are GLM-5's.
    const TempFolder folder;
    expect_replicas_under_load_and_all_ranks_for_one_stream(
        folder.write("config.json", R"({"model_type": "glm_moe_dsa", "num_nextn_predict_layers": 1,
            "index_topk_freq": 4, "index_skip_topk_offset": 3})"));
}

TEST(Glm52OnEightMi355x, WantsTheSameByItsPublishedConfig) {
    const std::filesystem::path file = "../shared/data/configs/zai-org--GLM-5.2_config.json";
    if (!std::filesystem::exists(file)) {
        GTEST_SKIP() << "GLM-5.2's config is not at " << file;
    }
    expect_replicas_under_load_and_all_ranks_for_one_stream(file);
}

}  // namespace
}  // namespace halfbyte::plan
