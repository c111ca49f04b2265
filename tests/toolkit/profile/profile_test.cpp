#include <gtest/gtest.h>

#include "device/cpu/cpu_backend.h"
#include "engine/runner/dry_run.h"
#include "support/errors.h"
#include "support/heap_watch.h"
#include "toolkit/profile/profile_result.h"

namespace halfbyte {
namespace {

struct Fixture {
    explicit Fixture(const std::string& name) : folder("tests/fixtures/models/" + name) {}

    std::filesystem::path folder;
    ModelConfig config = read_model_config(folder / "config.json");
    Checkpoint checkpoint{folder};
};

std::unique_ptr<Backend> cpu() {
    return make_cpu_backend(find_kernels("auto"), 1);
}

Work dry_work(const Fixture& model, const Workload& step, const SizingOptions& options = {}) {
    return DryRun(model.config, model.checkpoint, *cpu(),
                  sizing_for({&step, 1}, model.config, options))
        .step_work(step);
}

const OpProfile& op_named(const StepProfile& profile, std::string_view start) {
    const auto found = std::ranges::find_if(
        profile.ops, [&](const OpProfile& op) { return op.name.starts_with(start); });
    ensure(found != profile.ops.end(), "the profile has the op");
    return *found;
}

/// Gives a second to every op but attention, which takes one for each position of its first row.
class SteadyClock final : public ForwardingBackend {
public:
    SteadyClock() : ForwardingBackend(cpu()) {}

private:
    void execute(const AnyOp& call) override {
        if (const auto* clock = std::get_if<op::ReadClock>(&call)) {
            upload(std::vector{now_}, clock->output);
            return;
        }
        device().run(call);
        const auto* attend = std::get_if<op::Attend>(&call);
        now_ += attend != nullptr ? download(attend->batch.positions).front() : 1;
    }

    double now_ = 0;
};

TEST(Work, OfADenseModelIsWhatItsStoredTensorsAndItsKeysComeTo) {
    const Fixture model("llama");
    const ModelConfig& config = model.config;
    double in_layers = 0;
    for (const StoredTensor& tensor : model.checkpoint.tensors()) {
        if (tensor.shape.size() == 2 && tensor.name.starts_with("model.layers.")) {
            in_layers += static_cast<double>(tensor.shape[0] * tensor.shape[1]);
        }
    }
    const double head = config.vocab_size * config.hidden_size;
    const double per_key =
        2.0 * config.layers.size() * config.heads * config.grouped_query->head_width;

    EXPECT_EQ(dry_work(model, {.streams = 3, .depth = 9}).all_multiply_adds(),
              3 * (in_layers + head + 10 * per_key));

    const double prefill = 4 * in_layers + head + (1 + 2 + 3 + 4) * per_key;
    EXPECT_EQ(dry_work(model, {.rows = 4}, {.skip_unneeded_rows = false}).all_multiply_adds(),
              prefill);
    EXPECT_LT(dry_work(model, {.rows = 4}).all_multiply_adds(), prefill);
}

TEST(Work, GrowsPastTheSelectedKeysOnlyByTheIndexersScan) {
    const Fixture model("glm-bf16");
    const IndexerConfig& indexer = *model.config.indexer;
    const double scanned =
        50.0 * std::ranges::count_if(model.config.layers, &LayerConfig::has_indexer);

    const Work shallow = dry_work(model, {.depth = indexer.top_k});
    const Work deep = dry_work(model, {.depth = indexer.top_k + 50});
    EXPECT_EQ(deep.all_multiply_adds() - shallow.all_multiply_adds(),
              scanned * indexer.heads * indexer.head_width);
    EXPECT_EQ(deep.bytes - shallow.bytes, scanned * indexer.head_width * 2);
}

TEST(Work, ReadsAnExpertOnceHoweverManyRowsChooseIt) {
    const auto device = cpu();
    const Matrix matrix({WeightFormat::mxfp4, 64, 64});
    const std::vector<op::Mlp> experts(4, {&matrix, &matrix, &matrix});
    const Floats rows = device->allocate<float>(3, 64);
    const Ints chosen = device->constant(std::vector{0, 3, 0, 3, 1, 3}, 2);

    const Work work = work_of(op::FeedForward{rows, experts, chosen, {}, nullptr, rows}, *device);
    EXPECT_EQ(work.multiply_adds[Arithmetic::int8], 6 * 3 * 64 * 64);
    EXPECT_EQ(work.bytes, 3 * 3 * 64 * (32 + 2) + 2 * 3 * 64 * 4);
}

TEST(Peaks, BoundAnOpByMemoryOrByThePeaksOfItsArithmetic) {
    const Peaks limits = {.bytes = 10, .multiply_adds = {{100, 50, 0}}};
    EXPECT_EQ(limits.least_seconds({.bytes = 50, .multiply_adds = {{100, 100, 0}}}), 5);
    EXPECT_EQ(limits.least_seconds({.bytes = 10, .multiply_adds = {{100, 100, 0}}}), 3);
    EXPECT_EQ(limits.least_seconds({.bytes = 10, .multiply_adds = {{0, 0, 1e9}}}), 1);
}

TEST(Profiler, GivesEachOpItsOwnTimeAndARooflineFromTheTypicalLimits) {
    const Fixture model("glm-quark-mxfp4");
    const auto layers = static_cast<int>(model.config.layers.size());
    const std::vector<Workload> steps = {{.streams = 2, .depth = 20}, {.streams = 2, .depth = 90}};
    Profiler profiler(model.config, model.checkpoint, std::make_unique<SteadyClock>(),
                      sizing_for(steps, model.config, {}));

    int measurements = 0;
    const std::vector<StepProfile> profiles = profiler.profile(
        steps, 3, [&] { return Peaks{.bytes = measurements++ == 0 ? 1e12 : 1e6}; });

    const OpProfile& attention = op_named(profiles[0], "attention");
    EXPECT_EQ(attention.name, profiles[0].ops.front().name) << "the slowest comes first";
    EXPECT_EQ(attention.calls, layers);
    EXPECT_EQ(attention.seconds, 20 * layers);
    EXPECT_DOUBLE_EQ(attention.least_seconds, attention.work.bytes / 1e6) << "the spike is ignored";
    EXPECT_EQ(op_named(profiles[0], "o_proj BF16").seconds, layers);
    EXPECT_EQ(op_named(profiles[0], "sampling").rows, 2);
    EXPECT_EQ(profiles[1].work().all_multiply_adds(),
              dry_work(model, steps[1]).all_multiply_adds());

    EXPECT_TRUE(
        mentions(format_profile(profiles[0]), {"2 streams of 1 row at depth 20", "MoE MXFP4"}));
    EXPECT_TRUE(
        mentions(format_growth(profiles[0], profiles[1]),
                 {"From depth 20 to 90", fmt::format("+{}.000\nall else", 70'000 * layers)}));
}

TEST(Profiler, NamesTheOpsOfEachFamilyAndCountsWhatADryRunCounts) {
    const std::pair<const char*, std::vector<const char*>> families[] = {
        {"glm5-next", {"delta rule", "attention with pools", "hyper-connections", "indexer scan"}},
        {"qwen3-5", {"delta rule", "in_proj_qkv", "gates"}},
        {"deepseek-v4",
         {"attention with pools", "compressor.wkv", "indexer.compressor.wkv", "wo_a"}},
        {"gpt-oss", {"attention in a window", "router"}},
    };
    const std::vector<Workload> steps = {{.streams = 2, .rows = 3, .depth = 1500}};
    for (const auto& [name, ops] : families) {
        const Fixture model(name);
        Profiler profiler(model.config, model.checkpoint, std::make_unique<SteadyClock>(),
                          sizing_for(steps, model.config, {}));
        const StepProfile profile =
            profiler.profile(steps, 1, [] { return Peaks{.bytes = 1e6}; }).front();

        for (const char* start : ops) {
            EXPECT_GT(op_named(profile, start).work.bytes, 0) << name << ": " << start;
        }
        EXPECT_EQ(profile.work().all_multiply_adds(), dry_work(model, steps[0]).all_multiply_adds())
            << name;
    }
}

TEST(ProfileReport, NamesTheArithmeticThatTakesLongestAsTheBound) {
    OpProfile mixed = {.name = "MoE", .seconds = 1};
    mixed.work.multiply_adds[Arithmetic::int8] = 8;
    mixed.work.multiply_adds[Arithmetic::f32] = 2;
    StepProfile profile = {.ops = {mixed}, .limits = {.bytes = 1}};
    profile.limits.multiply_adds[Arithmetic::int8] = 8;
    profile.limits.multiply_adds[Arithmetic::f32] = 1;

    EXPECT_TRUE(mentions(format_profile(profile), {"  float32\n"}));
}

TEST(Workloads, ThatNoStepCouldHoldAreRefused) {
    const Fixture model("llama");
    const auto size = [&](const Workload& step) { sizing_for({&step, 1}, model.config, {}); };
    EXPECT_TRUE(fails_with([&] { size({.streams = 100, .rows = 50}); }, {"5000 rows", "4096"}));
    EXPECT_TRUE(fails_with([&] { size({.depth = std::numeric_limits<int>::max()}); },
                           {"2147483648 positions"}));
}

/// Counts the allocations from the start of a forward pass to the end of its sampling.
class AllocationWatch final : public ForwardingBackend {
public:
    AllocationWatch(const HeapWatch& heap, std::int64_t& count)
        : ForwardingBackend(cpu()), heap_(heap), count_(count) {}

private:
    void execute(const AnyOp& call) override {
        if (std::holds_alternative<op::StageTokens>(call)) {
            at_start_ = heap_.allocations;
        }
        device().run(call);
        if (std::holds_alternative<op::Sample>(call)) {
            count_ += heap_.allocations - at_start_;
        }
    }

    const HeapWatch& heap_;
    std::int64_t& count_;
    std::int64_t at_start_ = 0;
};

TEST(AWarmStep, AllocatesNothingInTheForwardPassOrTheSampler) {
    const Sampling sampling = {
        .repetition_penalty = 1.1F, .top_k = 80, .top_p = 0.9F, .top_logprobs = 3};
    const std::vector<Workload> steps = {
        {.rows = 70}, {.depth = 100}, {.streams = 9, .depth = 60}, {.depth = 30, .drafts = 5}};

    HeapWatch heap;  // the back end has one thread, which is this one
    for (const char* name : {"glm-mixed", "deepseek-v3", "qwen3-moe", "llama"}) {
        const Fixture model(name);
        std::int64_t count = 0;
        ModelRunner runner(model.config, model.checkpoint,
                           std::make_unique<AllocationWatch>(heap, count),
                           sizing_for(steps, model.config, {}));
        const auto run_all = [&](std::uint64_t seed) {
            count = 0;
            for (const Workload& step : steps) {
                runner.run(plan_of(step, runner.capacity(), sampling, seed));
            }
            return count;
        };

        run_all(0);
        EXPECT_EQ(run_all(1), 0) << name;
        EXPECT_EQ(run_all(2), 0) << name;
    }
    const std::int64_t before = heap.allocations;
    const std::vector<int> seen(1);
    EXPECT_GT(heap.allocations, before) << "allocations are counted";
}

}  // namespace
}  // namespace halfbyte
