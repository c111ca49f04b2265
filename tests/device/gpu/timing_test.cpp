// What `selftest` and `profile` do on a real GPU, at small sizes and on a stand-in's made-up clock.

#include <gtest/gtest.h>

#include <set>

#include "device/cpu/cpu_backend.h"
#include "device/gpu/emulator/emulated_driver.h"
#include "device/gpu/stand_in.h"
#include "device/reference/reference_backend.h"
#include "engine/runner/dry_run.h"
#include "support/errors.h"
#include "toolkit/profile/profile_result.h"
#include "toolkit/selftest/selftest.h"

namespace halfbyte::gpu {
namespace {

constexpr Peaks kMadeUpPeaks = {.bytes = 1e9};
constexpr double kNanosecond = 1e-9;

std::vector<TimedCase> small_timed_cases() {
    return {timed_linear("few", 3, {WeightFormat::fp8, 32, 128}),
            timed_linear("sampled", 130, {WeightFormat::bf16, 16, 32}),
            timed_moe("MoE", 2, {.hidden = 64, .expert_width = 32, .experts = 9, .top_k = 2}),
            timed_attention("decode", {.rows = 3, .count = 3, .depth = 40}, {2, 32, 32, 16}),
            timed_attention("prefill", {.rows = 3, .count = 1, .depth = 40}, {2, 32, 32, 16}),
            timed_indexer("indexer", {.rows = 4, .count = 2, .depth = 70}, {3, 32, 16}),
            timed_sampler("sampler", 2, 500),
            timed_exchange("one round", 2, 64),
            timed_exchange("two rounds", 19, 64)};
}

class GpuTiming : public WithStandIn {
protected:
    static SelftestSetup on_stand_in(std::size_t cold_bytes) {
        return {
            .open = [](std::size_t*) { return std::make_unique<GpuBackend>(open(Vendor::hip)); },
            .activations = ActivationFormat::fp8,
            .peaks = kMadeUpPeaks,
            .rounds = 1,
            .cold_bytes = cold_bytes};
    }
};

TEST_F(GpuTiming, OfACaseIsThatOfAGraphWhoseCallsEachHaveTheirOwnWeights) {
    std::vector<const std::byte*> weights;
    stand_in.on_kernel = [&](const Launch& launch) {
        if (launch.kernel == Kernel::read_clock) {
            weights.push_back(nullptr);
        } else if (traits_of(stand_in.chip, launch.kernel).tile.reader == Reader::bf16) {
            weights.push_back(
                static_cast<const Multiply*>(launch.arguments)->sides[0].weight.values);
        }
    };
    const CaseResult result =
        Selftest(on_stand_in(100'000)).run(timed_linear("", 3, {WeightFormat::bf16, 32, 128}));
    ASSERT_EQ(result.failure, std::nullopt);

    constexpr int kBytes = 2 * 32 * 128 + 2 * 3 * (128 + 32);
    constexpr int kCalls = 100'000 / kBytes + 1;
    EXPECT_EQ(result.least_bytes, kBytes);
    EXPECT_EQ(result.roofline_seconds, kBytes / kMadeUpPeaks.bytes);
    EXPECT_EQ(result.moved_bytes, std::nullopt);

    // Each call is one kernel, and the second reading is a kernel too.
    EXPECT_NEAR(*result.seconds, (kCalls + 1) * 1e-6 / kCalls, kNanosecond);
    const auto last_round = std::span(weights).last(kCalls + 2);
    EXPECT_EQ(last_round.front(), nullptr);
    EXPECT_EQ(std::set(last_round.begin(), last_round.end()).size(), kCalls + 1);
}

TEST_F(GpuTiming, OfEveryHotOpFollowsItsCheckAndIsInsideAGraph) {
    Selftest test(on_stand_in(8'000));
    for (const TimedCase& timed_case : small_timed_cases()) {
        const CaseResult result = test.run(timed_case);
        ASSERT_EQ(result.failure, std::nullopt) << result.name;
        EXPECT_GT(*result.seconds, 1e-6) << result.name;
        EXPECT_LT(*result.seconds, 20e-6) << result.name;
    }
}

TEST_F(GpuTiming, IsNotGivenForAKernelThatIsWrong) {
    using enum Kernel;
    const std::array wrong = {gemm_fp8_blocks_8x16x512_s8_guest,
                              gemm_bf16_128x128x64_s2,
                              list_uses,
                              attend_fp8,
                              attend_fp8,
                              score_keys,
                              sample,
                              reduce_norm,
                              scatter_reduce_norm};
    Selftest test(on_stand_in(1));
    for (std::size_t i = 0; const TimedCase& timed_case : small_timed_cases()) {
        stand_in.broken = wrong.at(i++);
        const CaseResult result = test.run(timed_case);
        EXPECT_TRUE(mentions(result.failure.value_or(""),
                             {std::string(signature_of(*stand_in.broken).name), "the error is"}))
            << result.name;
        EXPECT_EQ(result.seconds, std::nullopt);
    }

    stand_in.allocation_result = 2;
    EXPECT_TRUE(
        mentions(test.run(timed_sampler("", 1, 50)).failure.value_or(""), {"out of memory"}));
}

TEST_F(GpuTiming, GivesTheCeilings) {
    std::vector<Ceiling> found;
    measure_ceilings(on_stand_in(0), {1 << 20, 32, 50},
                     [&](const Ceiling& ceiling) { found.push_back(ceiling); });

    // Each time includes the second reading of the clock.
    ASSERT_EQ(found.size(), 3);
    EXPECT_NEAR(*found[0].value, 2.0 * (1 << 20) / 2e-3 / 1e9, 1e-6);
    EXPECT_NEAR(*found[1].value, 2.0 * 32 * 32 * 32 / 2e-6 / 1e12, 1e-6);
    EXPECT_NEAR(*found[2].value, 51, 1e-6);
    EXPECT_EQ(found[2].name, "graph of 50 empty kernels");

    stand_in.on_kernel = [](const Launch&) { stand_in.microseconds = 0; };
    EXPECT_TRUE(fails_with([] { measure_ceilings(on_stand_in(0), {1 << 20}, [](const auto&) {}); },
                           {"copy of 1 MiB", "clock stood still"}));
}

TEST_F(GpuTiming, OfAStepGivesEachOpItsKernelsTimeInsideTheGraphs) {
    const std::filesystem::path folder = "tests/fixtures/models/qwen3-moe";
    const ModelConfig config = read_model_config(folder / "config.json");
    const Checkpoint checkpoint(folder);
    const std::vector<Workload> steps = {{.depth = 5}, {.rows = 3}};
    const SizingOptions sizing = sizing_for(steps, config, {});
    Profiler profiler(config, checkpoint, std::make_unique<GpuBackend>(open(Vendor::hip)), sizing);
    const std::vector<StepProfile> profiles =
        profiler.profile(steps, 1, [] { return kMadeUpPeaks; });

    DryRun dry_run(config, checkpoint, *make_reference_backend(), sizing);
    for (const StepProfile& profile : profiles) {
        for (const OpProfile& op : profile.ops) {
            EXPECT_GE(op.launches, op.calls) << op.name;
            EXPECT_NEAR(op.seconds, op.launches * 1e-6, kNanosecond) << op.name;
        }
        EXPECT_EQ(profile.work().all_multiply_adds(),
                  dry_run.step_work(profile.workload).all_multiply_adds());

        // Only a step that decodes is a graph. The second reading of the clock is a launch too.
        const int graphs = profile.workload.rows == 1 ? 1 : 0;
        const double whole =
            (profile.launches() + 1) * (graphs > 0 ? 1 : StandIn::kLoneLaunchMicroseconds);
        EXPECT_EQ(profile.gpu->graphs, graphs);
        EXPECT_NEAR(profile.gpu->gpu_seconds, whole * 1e-6, kNanosecond);
        EXPECT_NEAR(to_json({.steps = {profile}})["steps"][0]["gpu_microseconds"], whole, 1e-3);
        EXPECT_TRUE(mentions(format_profile(profile),
                             {fmt::format("{} launches, {} graph(s); GPU {:.3f} ms, host ",
                                          profile.launches(), graphs, whole / 1e3),
                              "k_proj + v_proj", "with its router"}));
    }
}

TEST(TimedCases, AreTimedOnTheCpuAndOnlyCountedInEmulation) {
    Selftest on_cpu({.open = [](std::size_t*) { return make_cpu_backend(find_kernels("auto"), 1); },
                     .peaks = kMadeUpPeaks,
                     .cold_bytes = 50'000});
    Selftest emulated({.open = [](std::size_t* traffic) {
        return std::make_unique<GpuBackend>(make_emulated_driver(Chip::sm_90, 0, traffic));
    }});

    for (const TimedCase& timed_case : small_timed_cases()) {
        const CaseResult timed = on_cpu.run(timed_case);
        EXPECT_EQ(timed.failure, std::nullopt) << timed.name;
        EXPECT_TRUE(timed.seconds && !timed.moved_bytes) << timed.name;

        const CaseResult counted = emulated.run(timed_case);
        EXPECT_EQ(counted.failure, std::nullopt) << counted.name;
        EXPECT_TRUE(counted.moved_bytes > 0U && !counted.seconds) << counted.name;
    }
}

}  // namespace
}  // namespace halfbyte::gpu
