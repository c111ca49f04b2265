// What a pass launches and exchanges on GPUs, counted without any.

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <cstdlib>
#include <numeric>

#include "device/cpu/cpu_backend.h"
#include "device/gpu/emulator/emulated_driver.h"
#include "device/gpu/gpu_backend.h"
#include "support/errors.h"
#include "support/temp_folder.h"
#include "toolkit/common/declared_checkpoint.h"
#include "toolkit/plan/forecast_report.h"
#include "toolkit/plan/layer_table.h"
#include "toolkit/plan/step_costs.h"

namespace halfbyte::plan {
namespace {

// The architecture's default sizes are GLM-5's.
constexpr const char* kGlm52 = R"({"model_type": "glm_moe_dsa", "num_nextn_predict_layers": 1,
    "index_topk_freq": 4, "index_skip_topk_offset": 3)";

// As AMD has quantized it: the routed and shared experts, less the MTP layer's.
constexpr const char* kExpertsInMxfp4 = R"(, "quantization_config": {"quant_method": "quark",
    "global_quant_config": {"weight": {"dtype": "fp4", "qscheme": "per_group", "group_size": 32,
                                       "scale_format": "e8m0"}},
    "exclude": ["lm_head", "*self_attn*", "model.layers.0.*", "model.layers.1.*",
                "model.layers.2.*", "model.layers.78.*"]}})";

constexpr const char* kRoutedExpertsInMxfp4 = R"(, "quantization_config": {"quant_method": "quark",
    "global_quant_config": {"weight": {"dtype": "fp4", "qscheme": "per_group", "group_size": 32,
                                       "scale_format": "e8m0"}},
    "exclude": ["lm_head", "*self_attn*", "*shared_experts*", "model.layers.0.*",
                "model.layers.1.*", "model.layers.2.*", "model.layers.78.*"]}})";

// The indexer's weights_proj stays in BF16.
constexpr const char* kInFp8 = R"(, "quantization_config": {"quant_method": "fp8"}})";

struct Declared {
    explicit Declared(const std::string& config_text)
        : file(folder.write("config.json", config_text)),
          config(read_model_config(file)),
          checkpoint(declared_checkpoint(file, config)) {}

    TempFolder folder;
    std::filesystem::path file;
    ModelConfig config;
    Checkpoint checkpoint;
};

/// From the embedding to the final norm.
int launches_of_model(const std::vector<LaunchedOp>& ops) {
    const auto end = std::find_if(ops.rbegin(), ops.rend(), part_of<op::RmsNorm>).base();
    return std::accumulate(ops.begin(), end, 0, [](int sum, const LaunchedOp& launched) {
        return sum + static_cast<int>(launched.launches.size());
    });
}

int all_launches(const DryRun& dry_run) {
    return std::reduce(dry_run.recorder().launches.begin(), dry_run.recorder().launches.end());
}

// With HALFBYTE_SHOW_LAUNCHES set, it prints the table of a layer's kernels.
void expect_at_most_a_thousand_launches(const char* quantization) {
    const Declared glm(kGlm52 + std::string(quantization));

    // A step has a chunk of a prompt, and a row for each running request.
    constexpr int kDepth = 20'000;
    const SizingOptions sizing = {.cache_format = CacheFormat::fp8_e4m3,
                                  .chunk_size = 4096,
                                  .max_running = 4096,
                                  .page_size = 64,
                                  .context_length = 32'768};
    for (const char* hardware : {"mi355x", "h200"}) {
        const AbsentGpus gpus = *find_hardware(hardware).gpus;
        GpuDryRun dry_run(glm.config, glm.checkpoint, gpus, sizing, {.tp = 8});
        LayerTable table(gpus.device);
        std::vector<int> counts;

        for (const Workload& step : {Workload{.depth = kDepth},
                                     {.depth = kDepth, .drafts = 5},
                                     {.streams = 64, .depth = kDepth},
                                     {.streams = 64, .depth = kDepth, .drafts = 5},
                                     {.rows = 8192}}) {
            dry_run.step(step);
            const int launches = launches_of_model(dry_run.launched());
            EXPECT_LE(launches, 1000) << hardware << ", " << step.name();
            EXPECT_GT(launches, 8 * glm.config.layer_count());
            table.add_column(dry_run, step);
            counts.push_back(launches);
        }
        if (std::getenv("HALFBYTE_SHOW_LAUNCHES") != nullptr) {
            fmt::print("{}\n\nLaunches: {}\n\n", table.markdown(), fmt::join(counts, ", "));
        }
    }
}

TEST(Glm52AtTp8, TakesAtMostAThousandLaunchesAPass) {
    expect_at_most_a_thousand_launches(kExpertsInMxfp4);
}

TEST(Glm52AtTp8, TakesNoMoreWithItsSharedExpertsInBf16) {
    expect_at_most_a_thousand_launches(kRoutedExpertsInMxfp4);
}

TEST(Glm52AtTp8, TakesNoMoreInFp8) {
    expect_at_most_a_thousand_launches(kInFp8);
}

TEST(GpuDryRun, CountsWhatARealRankLaunches) {
    const std::filesystem::path folder = "tests/fixtures/models/glm-mixed";
    const ModelConfig config = read_model_config(folder / "config.json");
    const Checkpoint checkpoint(folder);
    const Workload step = {.rows = 2};
    const SizingOptions sizing = sizing_for({&step, 1}, config, {});

    for (const gpu::Chip chip : {gpu::Chip::gfx950, gpu::Chip::sm_90}) {
        auto owned = std::make_unique<GpuBackend>(gpu::make_emulated_driver(chip));
        GpuBackend& real = *owned;
        ModelRunner runner(config, checkpoint, std::move(owned), sizing);
        runner.run(plan_of(step, runner.capacity(), {}, 0));

        GpuDryRun dry_run(config, checkpoint, {real.device().info()}, sizing);
        dry_run.step(step);
        gpu::KernelSet kernels;
        for (const LaunchedOp& launched : dry_run.launched()) {
            for (const gpu::CountedLaunch& launch : launched.launches) {
                kernels.set(static_cast<std::size_t>(launch.kernel));
            }
        }
        EXPECT_EQ(all_launches(dry_run), real.launch_counts()->kernels);
        EXPECT_EQ(gpu::any_of_kernels(kernels),
                  gpu::any_of_kernels(real.device().counts().kernels));
    }
}

/// GLM-5.2's width, in five layers.
class OnMi355x : public testing::Test {
protected:
    static constexpr double kRowBytes = 2 * 6144;

    /// Those for the sum that follows the first layer's attention.
    std::vector<Traffic> exchanges_of(const Layout& layout, int rows) const {
        GpuDryRun dry_run(glm.config, glm.checkpoint, *question.hardware.gpus, question.sizing,
                          layout);
        const std::vector<AnyOp>& calls = dry_run.step({.rows = rows});
        const auto index_of = [&](auto kind) -> std::size_t {
            return std::ranges::find(calls, AnyOp(kind).index(), &AnyOp::index) - calls.begin();
        };
        std::vector<Traffic> found = dry_run.traffic();
        std::erase_if(found, [&](const Traffic& traffic) {
            return traffic.calls_before < index_of(op::Attend{}) ||
                   traffic.calls_before > index_of(op::FeedForward{});
        });
        return found;
    }

    Forecast forecast_of(const Layout& layout) const {
        return forecast(
            layout, glm.config, glm.checkpoint, *make_cpu_backend(find_kernels("auto"), 1),
            bench::Workload({.input_len = 20, .output_len = 4, .num_prompts = 4}), question);
    }

    const Declared glm{kGlm52 + std::string(R"(, "num_hidden_layers": 5})")};
    Question question = {.hardware = find_hardware("mi355x"),
                         .gpus = 16,
                         .sizing = {.chunk_size = 4096, .max_running = 8},
                         .accept_length = 1};
};

TEST_F(OnMi355x, FewRowsTakeOneRoundInBf16AndManyTakeTwo) {
    const std::vector<Traffic> few = exchanges_of({.tp = 8}, 6);
    ASSERT_EQ(few.size(), 1);
    EXPECT_EQ(few[0].peers, 7);
    EXPECT_EQ(few[0].bytes, 7 * 6 * kRowBytes);

    const std::vector<Traffic> many = exchanges_of({.tp = 8}, 384);
    ASSERT_EQ(many.size(), 2);
    for (const Traffic& round : many) {
        EXPECT_EQ(round.peers, 7);
        EXPECT_EQ(round.bytes, 7 * 384 * kRowBytes / 8);
    }

    // A message has room for the slices of 8 rows, so each of 256 blocks takes two turns.
    const std::vector<Traffic> most = exchanges_of({.tp = 8}, 4096);
    ASSERT_EQ(most.size(), 4);
    EXPECT_EQ(most[0].bytes, 7 * 2048 * kRowBytes / 8);
}

TEST_F(OnMi355x, RanksDivideTheIndexersWorkOnAPrompt) {
    const Layout layout = {.tp = 8};
    GpuDryRun dry_run(glm.config, glm.checkpoint, *question.hardware.gpus, question.sizing, layout);
    const StepCosts costs(dry_run, glm.config, layout, question.sizing, question.hardware);
    const auto scoring_seconds = [&](double rows) {
        const StepShape without = {.rows = rows};
        const StepShape with = {.rows = rows, .scanned = {.all = 1e9}};
        return costs.seconds({&with, 1}) - costs.seconds({&without, 1});
    };
    EXPECT_NEAR(scoring_seconds(1) / scoring_seconds(2048), 8, 1e-6);

    const std::vector<AnyOp>& calls = dry_run.step({.rows = 384, .depth = 5000});
    const auto selections = std::ranges::find_if(dry_run.traffic(), [&](const Traffic& traffic) {
        return std::holds_alternative<op::SelectKeys>(calls.at(traffic.calls_before));
    });
    ASSERT_NE(selections, dry_run.traffic().end());
    EXPECT_EQ(selections->bytes, 7 * 384 / 8 * 2048 * 4);
}

TEST_F(OnMi355x, SixteenRanksExchangeOverTheNetwork) {
    const std::vector<Traffic> rounds = exchanges_of({.tp = 16}, 64);
    ASSERT_EQ(rounds.size(), 2);
    EXPECT_EQ(rounds[0].peers, 15);
    EXPECT_EQ(rounds[0].remote_peers, 8);
    EXPECT_EQ(rounds[0].bytes, 15 * 64 * kRowBytes / 16);

    const double usual = forecast_of({.tp = 16}).p95_ttft_ms;
    question.hardware.network_bytes /= 100;
    EXPECT_GT(forecast_of({.tp = 16}).p95_ttft_ms, 1.5 * usual);
}

TEST_F(OnMi355x, EachLaunchHasItsPrice) {
    const Forecast tp8 = forecast_of({.tp = 8});
    EXPECT_GT(forecast_of({.tp = 8, .dp = 8, .dp_attention = true}).launches_per_pass,
              tp8.launches_per_pass);
    EXPECT_GT(forecast_of({.tp = 16}).launches_per_pass, tp8.launches_per_pass);

    question.hardware.efficiency.op_seconds += 1e-3;
    const double added =
        1 / forecast_of({.tp = 8}).single_stream_speed - 1 / tp8.single_stream_speed;
    EXPECT_NEAR(added / 1e-3, tp8.launches_per_pass, 0.5);
}

TEST_F(OnMi355x, TheReportGivesLaunchesAndSaysWhoseEfficiencyItAssumes) {
    const std::vector forecasts = {forecast_of({.tp = 4, .dp = 4})};
    const Subject subject = {.serve_command = "halfbyte serve"};
    const std::string launches = std::to_string(forecasts[0].launches_per_pass);
    EXPECT_TRUE(mentions(describe_forecasts(forecasts, subject, question),
                         {"Launches/pass", " " + launches + " ", "other engines'",
                          "a server on each", "halfbyte serve --tp 4 --dp 2\n"}));

    const Json json = forecasts_as_json(forecasts, subject, question);
    EXPECT_EQ(json.at("version"), 1);
    EXPECT_EQ(json.at("layouts").at(0).at("launches_per_pass").dump(), launches);
    EXPECT_TRUE(mentions(json.at("efficiency_source").get<std::string>(), {"other engines'"}));
}

TEST_F(OnMi355x, AModelBeyondTheKernelsDoesNotFit) {
    const Declared wide(kGlm52 + std::string(R"(, "num_hidden_layers": 1, "index_n_heads": 512})"));
    const Forecast found =
        forecast({}, wide.config, wide.checkpoint, *make_cpu_backend(find_kernels("auto"), 1),
                 bench::Workload({.num_prompts = 4}), question);
    EXPECT_TRUE(mentions(found.why_not, {"heads in the indexer"}));
}

}  // namespace
}  // namespace halfbyte::plan
