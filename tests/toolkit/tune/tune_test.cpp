#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <random>
#include <set>

#include "base/files.h"
#include "device/cpu/cpu_backend.h"
#include "device/reference/reference_backend.h"
#include "device/trace/forwarding_backend.h"
#include "engine/runner/model_runner.h"
#include "engine/runner/workload.h"
#include "model/load_weights.h"
#include "model/quantization/at_load.h"
#include "support/errors.h"
#include "support/saved_files.h"
#include "support/temp_folder.h"
#include "toolkit/common/declared_checkpoint.h"
#include "toolkit/tune/trial.h"
#include "toolkit/tune/tuner.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

const fs::path kFixtures = "tests/fixtures";
const OpShape kLinear = {OpShape::Op::linear, WeightFormat::mxfp4, 64, 96};

std::unique_ptr<Backend> cpu(int threads = 1) {
    return make_cpu_backend(find_kernels("auto"), threads);
}

struct Variant {
    enum class Fault { none, last_bit, odd_rows, writes_nothing, throws };

    std::string name;
    std::function<double(int rows)> seconds;
    Fault fault = Fault::none;
};

Variant steady(std::string name, double seconds, Variant::Fault fault = Variant::Fault::none) {
    return {std::move(name), [seconds](int) { return seconds; }, fault};
}

/// The CPU's results, with variants of a linear op whose times and faults are made up.
class ScriptedDevice final : public ForwardingBackend {
public:
    explicit ScriptedDevice(std::vector<Variant> variants)
        : ForwardingBackend(cpu()), variants_(std::move(variants)) {}

    std::vector<const Matrix*> read;  // the matrix of each linear op, and each chosen expert's gate

    std::string tuning_key() const override { return "scripted"; }

    std::vector<std::string> variants(const OpShape& /*shape*/, int /*rows*/) const override {
        std::vector<std::string> names(variants_.size());
        std::ranges::transform(variants_, names.begin(), &Variant::name);
        return names;
    }

private:
    void execute(const AnyOp& call) override {
        if (const auto* clock = std::get_if<op::ReadClock>(&call)) {
            upload(std::vector{now_}, clock->output);
        } else if (const auto* linear = std::get_if<op::Linear>(&call)) {
            multiply(*linear);
        } else if (const auto* moe = std::get_if<op::FeedForward>(&call)) {
            for (const int expert : download(moe->chosen)) {
                read.push_back(moe->experts[expert].gate);
            }
        }
    }

    void multiply(const op::Linear& args) {
        using enum Variant::Fault;
        const int rows = args.input.rows;
        const Variant& variant = variants_[choices().find(shape_of(args), rows)];
        now_ += variant.seconds(rows);
        read.push_back(args.matrix);

        if (variant.fault == throws) {
            fail("too many registers");
        }
        if (variant.fault != writes_nothing) {
            device().run(args);
        }
        if (variant.fault == last_bit || (variant.fault == odd_rows && rows % 2 == 1)) {
            std::vector<float> values = download(args.output);
            values.back() = std::nextafter(values.back(), 0.0F);
            upload(values, args.output);
        }
    }

    std::vector<Variant> variants_;
    double now_ = 0;
};

ModelShape run_at(const OpShape& shape, std::initializer_list<int> row_counts, double share = 1) {
    ModelShape product = {.shape = shape, .share = share};
    for (const int rows : row_counts) {
        product.calls[bucket_of(rows)] = 2;
    }
    return product;
}

TuneOptions scripted(const std::vector<Variant>& variants) {
    return {.make_device = [variants] { return std::make_unique<ScriptedDevice>(variants); }};
}

/// The name of the variant that tuning picks for 16 rows.
std::string winner_of(const std::vector<Variant>& variants) {
    TuningTable table;
    tune({{run_at(kLinear, {16})}}, scripted(variants), table);
    return variants[table.find(kLinear, bucket_of(16))->variant].name;
}

ModelShapes shapes_in(const fs::path& config_file, Checkpoint checkpoint, Backend& device,
                      const LoadQuantization& quantization = {}) {
    const ModelConfig config = read_model_config(config_file);
    quantize_at_load(checkpoint, config, quantization);
    return find_shapes(config, checkpoint, device, has_mtp_layer(config, checkpoint));
}

ModelShapes declared_shapes(const fs::path& file, const LoadQuantization& quantization = {}) {
    return shapes_in(file, declared_checkpoint(file, read_model_config(file)), *cpu(),
                     quantization);
}

std::set<std::string> names_of(const ModelShapes& model) {
    std::set<std::string> names;
    for (const ModelShape& product : model.shapes) {
        names.insert(product.shape.name());
    }
    return names;
}

TEST(Tuner, RejectsFastVariantsThatAreWrongAndTakesTheBestOfTheRest) {
    using enum Variant::Fault;
    const std::vector<Variant> variants = {
        steady("default", 1),       steady("one-bit", 0.1, last_bit),
        steady("good", 0.8),        steady("idle", 0.1, writes_nothing),
        steady("better", 0.5),      steady("ragged", 0.1, odd_rows),
        steady("huge", 0.1, throws)};
    const ModelShapes model = {{run_at(kLinear, {16})}};
    TuningTable table;
    const TuneResult result = tune(model, scripted(variants), table);

    EXPECT_EQ(table.find(kLinear, bucket_of(16))->variant, 4);
    ASSERT_EQ(result.rejections.size(), 4);
    EXPECT_TRUE(mentions(result.rejections[0], {"linear MXFP4 64x96", "one-bit", "bits differ"}));
    EXPECT_TRUE(mentions(result.rejections[3], {"huge", "too many registers"}));
    EXPECT_TRUE(mentions(format_gains(model, table), {"2.00x", " 2000\n", " 1000\n"}));
}

TEST(Tuner, TrustsNoVariantIfTheDefaultIsBroken) {
    TuningTable table;
    const TuneResult result =
        tune({{run_at(kLinear, {1})}},
             scripted({steady("default", 1, Variant::Fault::writes_nothing), steady("other", 0.1)}),
             table);
    EXPECT_TRUE(table.entries.empty());
    ASSERT_EQ(result.failures.size(), 1);
    EXPECT_TRUE(mentions(result.failures[0], {"default kernel", "not all numbers"}));
}

TEST(Tuner, KeepsTheDefaultUnlessItIsBeatenClearlyAndAfresh) {
    const Variant usual = steady("default", 1);
    EXPECT_EQ(winner_of({usual, steady("clear", 0.95)}), "clear");
    EXPECT_EQ(winner_of({usual, steady("barely", 0.99)}), "default");
    EXPECT_EQ(winner_of({usual, {"uneven", [](int rows) { return rows == 16 ? 0.5 : 1.2; }}}),
              "default");

    int calls = 0;  // two checks and three heats
    EXPECT_EQ(winner_of({usual, {"lucky", [&](int) { return ++calls <= 5 ? 0.5 : 1.05; }}}),
              "default");
    EXPECT_GT(calls, 5) << "it reached the final";
}

TEST(Tuner, PicksNoSlowerVariantOnAMachineThatDriftsAndJitters) {
    std::mt19937 random(1);
    double drift = 0;
    const auto noisy = [&](std::string name, double seconds) {
        return Variant{std::move(name), [&, seconds](int) {
                           drift += 0.1;
                           const double jitter = std::normal_distribution(0.0, 0.05)(random);
                           return seconds * (1 + 0.3 * std::sin(drift)) * (1 + jitter);
                       }};
    };
    for (int run = 0; run < 30; ++run) {
        std::vector variants(7, noisy("slower", 1.03));
        variants.front() = noisy("default", 1);
        EXPECT_EQ(winner_of(variants), "default");
        variants.back() = noisy("faster", 0.7);
        EXPECT_EQ(winner_of(variants), "faster");
    }
}

TEST(Tuner, DoesWhatMattersMostFirstAndGoesOnWhereItStopped) {
    OpShape second = kLinear;
    OpShape minor = kLinear;
    second.outputs = 32;
    minor.outputs = 128;
    const ModelShapes model = {{run_at(kLinear, {1, 2, 512}, 0.7), run_at(second, {1, 2}, 0.29),
                                run_at(minor, {1}, 0.01)}};
    TuningTable table;
    TuneOptions options = scripted({steady("default", 1), steady("fast", 0.5)});
    options.should_stop = [&] { return table.entries.size() == 3; };

    EXPECT_EQ(tune(model, options, table).left, 3);
    EXPECT_TRUE(table.find(kLinear, 0) && table.find(kLinear, bucket_of(512)) &&
                table.find(second, 0));

    options.should_stop = [] { return false; };
    EXPECT_EQ(tune(model, options, table).tuned, 3);
    EXPECT_EQ(tune(model, options, table).tuned, 0);
    options.retune = true;
    EXPECT_EQ(tune(model, options, table).tuned, 6);
}

TEST(Trial, ReadsAllItsColdBytesBeforeAnyAgainAndHoldsFewOfManyExperts) {
    constexpr std::size_t kMatrixBytes = 64 * 96 / 32 * 17;
    const MatrixShape gate = {WeightFormat::mxfp4, 64, 96};
    ModelShape moe = run_at({OpShape::Op::feed_forward, gate.format, 64, 96, 256, 8}, {1});
    moe.routed = {gate, gate, {gate.format, 96, 64}};

    for (const auto& [product, copies] : {std::pair{run_at(kLinear, {1}), 60}, {moe, 20}}) {
        auto owned = std::make_unique<ScriptedDevice>(std::vector{steady("default", 1)});
        const std::vector<const Matrix*>& read = owned->read;
        Trial trial(product, std::move(owned), 60 * kMatrixBytes);
        trial.seconds(0, 1, 100);

        EXPECT_EQ(std::set(read.begin(), read.end()).size(), copies);
        for (auto first = read.begin(); first + copies <= read.end(); ++first) {
            ASSERT_EQ(std::set(first, first + copies).size(), copies);
        }
    }
}

TEST(Tuner, FindsEveryCpuVariantOfEveryFormatSound) {
    using enum WeightFormat;
    ModelShapes model;
    for (const WeightFormat format : {f32, f16, bf16, fp8, mxfp4, nvfp4, int8}) {
        model.shapes.push_back(run_at({OpShape::Op::linear, format, 40, 160, 2}, {4}));
        ModelShape moe = run_at({OpShape::Op::feed_forward, format, 32, 64, 4, 2}, {16});
        moe.routed = moe.shared = {{format, 32, 64}, {format, 32, 64}, {format, 64, 32}};
        model.shapes.push_back(moe);
    }
    TuningTable table;
    const TuneResult result = tune(model, {.make_device = [] { return cpu(); }}, table);
    EXPECT_EQ(result.tuned, 14);
    EXPECT_EQ(result.rejections, std::vector<std::string>{});
    EXPECT_EQ(result.failures, std::vector<std::string>{});
}

TEST(Shapes, AreAllThatARealRankMeets) {
    for (const char* name :
         {"glm-mixed", "deepseek-v32", "glm4-moe-lite", "qwen3-moe", "llama", "glm5-next-wide",
          "qwen3-5-moe-wide", "deepseek-v4-wide", "gpt-oss-wide", "kimi-k25-wide"}) {
        const fs::path folder = kFixtures / "models" / name;
        const ModelConfig config = read_model_config(folder / "config.json");
        const Checkpoint checkpoint(folder);
        std::unique_ptr<Backend> device = cpu();
        const ModelShapes model = shapes_in(folder / "config.json", checkpoint, *device);

        std::set<std::string> met;
        device->choices().on_untuned = [&](const OpShape& shape) { met.insert(shape.name()); };
        const std::vector<Workload> steps = {{.rows = 20},
                                             {.streams = 3, .depth = 20, .drafts = 3}};
        SizingOptions sizing = sizing_for(steps, config, {});
        if (has_mtp_layer(config, checkpoint)) {
            sizing.speculation = {.method = DraftMethod::mtp, .depth = 3};
        }
        ModelRunner runner(config, checkpoint, std::move(device), sizing);
        for (const Workload& step : steps) {
            runner.run(plan_of(step, runner.capacity(), {}, 0));
        }
        EXPECT_EQ(names_of(model), met) << name;
        EXPECT_EQ(runner.untuned_shapes(), met.size());

        for (const ModelShape& product : model.shapes) {
            const std::vector<float> output = Trial(product, cpu(), 1).output(0, 2);
            EXPECT_TRUE(std::ranges::all_of(output, [](float value) {
                return std::isfinite(value);
            })) << product.shape.name();
        }
    }
}

TEST(Shapes, FromTheConfigAloneAreThoseOfTheStoredTensors) {
    for (const char* name :
         {"models/glm-bf16", "models/glm-fp8", "models/glm-quark-mxfp4", "models/deepseek-v32",
          "models/qwen2", "models/glm5-next-wide", "models/deepseek-v4-wide", "models/gpt-oss-wide",
          "models/kimi-k25-wide", "models/qwen3-5", "quantized/quark-mxfp4",
          "quantized/modelopt-nvfp4", "quantized/compressed-tensors-mxfp4",
          "quantized/compressed-tensors-nvfp4"}) {
        const fs::path file = kFixtures / name / "config.json";
        const Checkpoint stored(kFixtures / name);
        for (const LoadQuantization& asked : {LoadQuantization{}, {.dense = WeightFormat::int8}}) {
            EXPECT_EQ(names_of(declared_shapes(file, asked)),
                      names_of(shapes_in(file, stored, *cpu(), asked)))
                << name;
        }
    }
}

TEST(Shapes, FollowModelOptsListOfWhatItLeftInBf16) {
    const ModelShapes model = declared_shapes(kFixtures / "configs/glm-shared-indexers-nvfp4.json");
    EXPECT_EQ(model.shapes.front().shape.name(), "MoE NVFP4 64x96, 3 of 12");
    EXPECT_EQ(model.shapes.front().calls[bucket_of(512)], 5);
    EXPECT_TRUE(names_of(model).contains("MoE BF16 64x96, 3 of 12"));
    EXPECT_TRUE(names_of(model).contains("linear BF16 992x96"));
}

TEST(Shapes, OfGlm52LeadWithItsExpertsAndIncludeTheMtpLayers) {
    const fs::path file = "../shared/data/configs/nvidia--GLM-5.2-NVFP4_config.json";
    if (!fs::exists(file)) {
        GTEST_SKIP() << file << " is absent";
    }
    const ModelShapes model = declared_shapes(file);
    EXPECT_EQ(model.shapes.front().shape.name(), "MoE NVFP4 2048x6144, 8 of 256");
    EXPECT_EQ(model.shapes.front().calls[bucket_of(512)], 75);
    EXPECT_TRUE(names_of(model).contains("MoE BF16 2048x6144, 8 of 256"));
    EXPECT_TRUE(names_of(model).contains("linear BF16 154880x6144"));
}

TEST(Shapes, AreNoneOnADeviceWithoutVariants) {
    const fs::path folder = kFixtures / "models/llama";
    EXPECT_TRUE(shapes_in(folder / "config.json", Checkpoint(folder), *make_reference_backend())
                    .shapes.empty());
}

TEST(Table, ComesBackAsWrittenAndLeavesWhatItLacksToTheDefault) {
    OpShape partial = kLinear;
    OpShape missing = kLinear;
    partial.inputs = 32;
    missing.format = WeightFormat::fp8;
    TuningTable table;
    table.entries[{kLinear, bucket_of(16)}] = {3, 0.5, 0.25};
    table.entries[{partial, 0}] = {2, 0.5, 0.25};

    const TempFolder folder;
    const auto device = cpu();
    write_table(table, folder / "table.json", *device);
    const ModelShapes model = {
        {run_at(kLinear, {16}), run_at(partial, {1, 2}), run_at(missing, {1})}};
    EXPECT_EQ(apply_table(read_table(folder / "table.json", *device), model, *device),
              (std::vector{partial, missing}));

    KernelChoices& choices = device->choices();
    EXPECT_EQ(choices.find(kLinear, 9), 3);
    EXPECT_EQ(choices.find(partial, 1), 2);
    EXPECT_EQ(choices.find(partial, 2), 0);
    EXPECT_EQ(choices.find(missing, 1), 0);
    EXPECT_EQ(choices.untuned_shapes(), 2);
}

TEST(Table, ThatWasSavedOpensWholeInAnyRelease) {
    const TempFolder folder;
    const std::unique_ptr<Backend> device = make_cpu_backend(find_kernels("sse2"), 1);
    Json saved = read_json_file(kSavedFiles / "tuning.json");
    saved["device"] = device->tuning_key();  // which names the processor
    saved["halfbyte"] = "another release";

    const TuningTable table = read_table(folder.write("saved.json", saved.dump()), *device);
    write_table(table, folder / "again.json", *device);
    EXPECT_FALSE(table.entries.empty());
    EXPECT_EQ(read_json_file(folder / "again.json")["entries"], saved["entries"]);
}

TEST(Table, KeepsEachRowWhoseVariantTheDeviceStillHas) {
    const TempFolder folder;
    const fs::path file = folder / "table.json";
    OpShape other = kLinear;
    other.inputs = 32;
    write_table({{{{kLinear, 0}, {1, 0.5, 0.25}}, {{other, 0}, {2, 0.5, 0.25}}}}, file,
                ScriptedDevice({steady("first", 1), steady("second", 1), steady("gone", 1)}));

    ScriptedDevice later({steady("new", 1), steady("first", 1), steady("second", 1)});
    const ModelShapes model = {{run_at(kLinear, {1}), run_at(other, {1})}};
    EXPECT_EQ(apply_table(read_table(file, later), model, later), std::vector{other});
    EXPECT_EQ(later.choices().find(kLinear, 1), 2);
    EXPECT_EQ(later.choices().find(other, 1), 0);
    EXPECT_EQ(later.choices().untuned_shapes(), 1);
}

TEST(Table, LosesOnlyTheRowThatItCannotRead) {
    const TempFolder folder;
    const fs::path file = folder / "table.json";
    const ScriptedDevice device({steady("first", 1), steady("second", 1)});
    write_table({{{{kLinear, 0}, {1, 0.5, 0.25}}, {{kLinear, 1}, {1, 0.5, 0.25}}}}, file, device);
    const std::string good = read_file(file);

    for (const auto& [from, to, cause] :
         std::vector<std::array<std::string, 3>>{{"second", "third", "third"},
                                                 {"linear", "attention", "attention"},
                                                 {"MXFP4", "MXFP3", "MXFP3"},
                                                 {R"("rows":1)", R"("rows":3)", "rows"},
                                                 {R"("outputs":64)", R"("outputs":-64)", "outputs"},
                                                 {R"("top_k")", R"("k")", "top_k"},
                                                 {"0.25", "null", "seconds"}}) {
        folder.write("table.json", std::string(good).replace(good.find(from), from.size(), to));
        const TuningTable table = read_table(file, device);
        EXPECT_EQ(table.find(kLinear, 0), nullptr) << to;
        EXPECT_NE(table.find(kLinear, 1), nullptr) << to;
        ASSERT_EQ(table.dropped_rows.size(), 1U) << to;
        EXPECT_TRUE(mentions(table.dropped_rows.front(), {cause}));
    }
}

TEST(Table, HasARowRacedAgainOnceTheDeviceHasNewVariants) {
    const TempFolder folder;
    const fs::path file = folder / "table.json";
    write_table({{{{kLinear, 0}, {1, 2, 1}}}}, file,
                ScriptedDevice({steady("first", 2), steady("second", 1)}));

    const std::vector variants = {steady("first", 2), steady("second", 1), steady("new", 0.5)};
    const ScriptedDevice later(variants);
    write_table(read_table(file, later), file, later);  // as when another model is tuned
    TuningTable table = read_table(file, later);

    const TuneOptions options = {
        .make_device = [&] { return std::make_unique<ScriptedDevice>(variants); },
        .cold_bytes = 0,
    };
    const ModelShapes model = {{run_at(kLinear, {1})}};
    EXPECT_EQ(tune(model, options, table).tuned, 1);
    EXPECT_EQ(table.find(kLinear, 0)->variant, 2);
    EXPECT_EQ(tune(model, options, table).tuned, 0);
}

TEST(Table, ThatIsStaleOrDamagedSaysWhy) {
    const TempFolder folder;
    const fs::path file = folder / "table.json";
    const ScriptedDevice device({steady("first", 1), steady("second", 1)});
    write_table({{{{kLinear, 0}, {1, 0.5, 0.25}}}}, file, device);
    const std::string good = read_file(file);

    EXPECT_TRUE(fails_with([&] { read_table(file, *cpu(2)); }, {"stale", "2 thread(s)"}));

    for (const auto& [from, to, cause] :
         std::vector<std::array<std::string, 3>>{{R"("version":1)", R"("version":2)", "version 2"},
                                                 {"halfbyte-tuning", "other", "not a tuning table"},
                                                 {"entries", "rows", "damaged"}}) {
        folder.write("table.json", std::string(good).replace(good.find(from), from.size(), to));
        EXPECT_TRUE(fails_with([&] { read_table(file, device); }, {"table.json", cause}));
    }
    for (std::size_t size = 0; size + 1 < good.size(); size += 7) {
        folder.write("table.json", good.substr(0, size));
        EXPECT_TRUE(fails_with([&] { read_table(file, device); }, {"table.json"}));
    }
    folder.write("table.json", R"({"entries": )" + std::string(200'000, '[') +
                                   std::string(200'000, ']') + ", " + good.substr(1));
    EXPECT_TRUE(fails_with([&] { read_table(file, device); }, {"table.json", "deep"}));

    folder.write("table.json", "\xEF\xBB\xBF" + good + "\r\n");
    EXPECT_EQ(read_table(file, device).entries.size(), 1);
}

}  // namespace
}  // namespace halfbyte
