// `tune` on a GPU whose times are made up.

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "base/files.h"
#include "device/gpu/emulator/emulated_driver.h"
#include "device/gpu/gpu_backend.h"
#include "engine/runner/model_runner.h"
#include "engine/runner/workload.h"
#include "model/load_weights.h"
#include "support/errors.h"
#include "support/temp_folder.h"
#include "toolkit/tune/trial.h"
#include "toolkit/tune/tuner.h"

namespace halfbyte::gpu {
namespace {

/// Gives each launch its microseconds.
using LaunchTime = std::function<double(const Launch&)>;

/// The emulator's results. A graph runs no kernel, and only moves the clock, as nothing else does.
class TimedDriver final : public Driver {
public:
    TimedDriver(Chip chip, LaunchTime time_of)
        : emulator_(make_emulated_driver(chip)), time_of_(std::move(time_of)) {}

    const DeviceInfo& info() const override { return emulator_->info(); }
    std::size_t free_bytes() const override { return emulator_->free_bytes(); }
    std::byte* allocate(std::size_t bytes) override { return emulator_->allocate(bytes); }
    std::byte* allocate_signals(std::size_t bytes) override { return allocate(bytes); }
    void reach(int /*ordinal*/) override {}
    void* stream() override { return this; }

    void upload(std::span<const std::byte> from, std::byte* to) override {
        emulator_->upload(from, to);
    }
    void download(const std::byte* from, std::span<std::byte> to) override {
        emulator_->download(from, to);
    }
    void copy(std::span<const std::byte> from, std::byte* to) override {
        emulator_->copy(from, to);
    }

    void mark() override { emulator_->mark(); }
    void wait_for_mark() override { emulator_->wait_for_mark(); }
    void wait() override { emulator_->wait(); }
    void launch(std::span<const Launch> launches) override { emulator_->launch(launches); }

    std::unique_ptr<Graph> capture(std::span<const Launch> launches) override {
        if (launches.front().kernel != Kernel::read_clock) {
            return emulator_->capture(launches);
        }
        auto graph = std::make_unique<Readings>();
        double microseconds = 0;
        for (const Launch& launch : launches) {
            if (launch.kernel == Kernel::read_clock) {
                const auto& args = *static_cast<const op::ReadClock*>(launch.arguments);
                graph->readings.emplace_back(address_of(args.output), 1e-6 * microseconds);
            } else {
                microseconds += time_of_(launch);
            }
        }
        return graph;
    }

private:
    struct Readings final : Graph {
        void launch() override {
            for (const auto& [place, seconds] : readings) {
                *place = seconds;
            }
        }

        std::vector<std::pair<double*, double>> readings;
    };

    std::unique_ptr<Driver> emulator_;
    LaunchTime time_of_;
};

class GpuTuning : public testing::TestWithParam<Chip> {
protected:
    static std::unique_ptr<GpuBackend> open(const LaunchTime& time_of = {}) {
        return std::make_unique<GpuBackend>(std::make_unique<TimedDriver>(GetParam(), time_of));
    }

    static const Tile& tile_of(const Launch& launch) {
        return traits_of(GetParam(), launch.kernel).tile;
    }

    static ModelShape at_two_rows(ModelShape product) {
        product.calls = {};
        product.calls[bucket_of(2)] = 1;
        return product;
    }

    static const ModelShape& first_with(const ModelShapes& model, OpShape::Op op) {
        return *std::ranges::find_if(model.shapes, [&](const ModelShape& product) {
            return product.shape.op == op && product.shape.top_k > 0 &&
                   product.shape.format == WeightFormat::mxfp4;
        });
    }

    const std::filesystem::path folder = "tests/fixtures/models/glm-quark-mxfp4";
    const ModelConfig config = read_model_config(folder / "config.json");
    const Checkpoint checkpoint{folder};
    const ModelShapes model = find_all_shapes(config, checkpoint, *open());
};

TEST_P(GpuTuning, CoversEveryShapeThatAServerLooksUp) {
    std::map<OpShape, const ModelShape*> known;
    for (const ModelShape& product : model.shapes) {
        known[product.shape] = &product;
    }

    std::set<OpShape> met;
    const std::vector<Workload> steps = {
        {.rows = 700}, {.streams = 3, .depth = 20, .drafts = 3}, {.streams = 70, .rows = 3}};
    for (const DraftMethod method : {DraftMethod::none, DraftMethod::mtp}) {
        std::unique_ptr<GpuBackend> owned = open();
        GpuBackend& device = *owned;
        device.choices().on_find = [&](const OpShape& shape, int rows) {
            if (device.variants(shape, rows).size() > 1) {
                met.insert(shape);
                ASSERT_TRUE(known.contains(shape)) << shape.name();
                EXPECT_GT(known[shape]->calls[bucket_of(rows)], 0) << shape.name() << " " << rows;
            }
        };
        SizingOptions sizing = sizing_for(steps, config, {});
        sizing.speculation = {method, 3};
        ModelRunner runner(config, checkpoint, std::move(owned), sizing);
        for (const Workload& step : steps) {
            device.device().rehearse([&] { runner.run(plan_of(step, runner.capacity(), {}, 0)); });
        }
    }
    EXPECT_EQ(met.size(), known.size());
    EXPECT_EQ(first_with(model, OpShape::Op::down).most_rows(), 4096);
    EXPECT_TRUE(std::ranges::any_of(model.shapes, [](auto& one) { return one.sides.size() == 4; }));
}

TEST_P(GpuTuning, TimesEachShapeItselfAndNoConversionOfItsInput) {
    std::vector<ModelShape> products = model.shapes;
    products.push_back({.shape = {OpShape::Op::router, WeightFormat::bf16, 12, 64},
                        .routing = {.top_k = 3, .scoring = op::Scoring::sigmoid}});

    for (const ModelShape& product : products) {
        std::unique_ptr<GpuBackend> device = open([&](const Launch& launch) {
            EXPECT_NE(launch.kernel, Kernel::encode) << product.shape.name();
            return 1;
        });
        int lookups = 0;
        device->choices().on_find = [&](const OpShape& shape, int rows) {
            lookups += shape == product.shape && rows == 2 ? 1 : 0;
        };

        Trial trial(at_two_rows(product), std::move(device), 0);
        EXPECT_GT(trial.seconds(0, 2, 3), 0.9e-6) << product.shape.name();
        EXPECT_EQ(lookups, 3) << product.shape.name();
        for (const float value : trial.output(0, 2)) {
            ASSERT_TRUE(std::isfinite(value)) << product.shape.name();
        }
    }
}

TEST_P(GpuTuning, FindsOneTileForGateAndUpAndAnotherForDown) {
    ModelShapes both = {{at_two_rows(first_with(model, OpShape::Op::feed_forward)),
                         at_two_rows(first_with(model, OpShape::Op::down))}};
    for (ModelShape& product : both.shapes) {
        product.shared = product.routed;
    }

    // Each feed-forward launches two products, in this order.
    std::vector<std::string> launched;
    std::array<std::string, 2> fastest;
    const LaunchTime time_of = [&](const Launch& launch) {
        if (tile_of(launch).reader == Reader::none) {
            return 1.0;
        }
        launched.push_back(name_of(tile_of(launch)));
        return launched.back() == fastest.at((launched.size() - 1) % 2) ? 500.0 : 1000.0;
    };
    const auto tiles_with = [&](const TuningTable& table) {
        Trial trial(both.shapes[0], open(time_of), 0);
        trial.follow(table);
        launched.clear();
        const TuningTable::Entry* gate = table.find(both.shapes[0].shape, bucket_of(2));
        trial.seconds(gate == nullptr ? 0 : gate->variant, 2, 1);
        return launched;
    };
    const std::vector<std::string> usual = tiles_with({});
    ASSERT_EQ(usual.size(), 2);

    // For each, a tile that it can take, and that is neither its default nor the other's if
    // possible.
    for (const int stage : {0, 1}) {
        const OpShape& shape = both.shapes[stage].shape;
        const std::vector<std::string> names = open()->variants(shape, 2);
        ASSERT_EQ(std::set(names.begin(), names.end()).size(), names.size());

        fastest[stage] = usual[stage];
        for (int variant = 1; variant < std::ssize(names); ++variant) {
            const std::vector<std::string> tiles =
                tiles_with({{{{shape, bucket_of(2)}, {variant}}}});
            if (tiles[stage] != usual[stage] &&
                (stage == 0 || fastest[1] == usual[1] || tiles[1] != fastest[0])) {
                fastest[stage] = tiles[stage];
            }
            EXPECT_TRUE(stage == 0 || tiles[0] == usual[0]);
        }
    }
    ASSERT_NE(fastest[1], usual[1]);

    TuningTable table;
    const TuneResult result = tune(both, {.make_device = [&] { return open(time_of); }}, table);
    EXPECT_EQ(result.rejections, std::vector<std::string>{});
    EXPECT_EQ(result.failures, std::vector<std::string>{});

    const TempFolder out;
    write_table(table, out / "table.json", *open());
    EXPECT_EQ(tiles_with(read_table(out / "table.json", *open())),
              (std::vector{fastest[0], fastest[1]}));
    EXPECT_TRUE(mentions(format_gains(both, table), {"MoE down MXFP4", " 1.00\n"})) << "ms after";
}

TEST_P(GpuTuning, LeavesPrefillToTheDefaultUntilItIsTuned) {
    const std::unique_ptr<GpuBackend> device = open();
    const OpShape& shape = model.shapes.front().shape;
    device->choices().set(shape, bucket_of(512), 1);
    EXPECT_EQ(device->choices().find(shape, 513), 0);
    device->choices().set(shape, bucket_of(4096), 2);
    EXPECT_EQ(device->choices().find(shape, 5000), 2);

    KernelChoices of_cpu;
    of_cpu.set(shape, bucket_of(512), 1);
    EXPECT_EQ(of_cpu.find(shape, 5000), 1);
}

TEST_P(GpuTuning, TakesTheDefaultForATileThatIsGone) {
    const std::unique_ptr<GpuBackend> device = open();
    const OpShape& shape = model.shapes.front().shape;
    const TempFolder out;
    write_table({{{{shape, 0}, {1, 2, 1}}}}, out / "table.json", *device);
    std::string text = read_file(out / "table.json");
    const std::string tile = device->variants(shape, 1).at(1);
    out.write("table.json", text.replace(text.find(tile), tile.size(), "3x5/7"));

    const TuningTable table = read_table(out / "table.json", *device);
    ASSERT_EQ(table.dropped_rows.size(), 1);
    EXPECT_TRUE(mentions(table.dropped_rows.front(), {"3x5/7"}));
    apply_table(table, model, *device);
    EXPECT_EQ(device->choices().find(shape, 1), 0);
}

INSTANTIATE_TEST_SUITE_P(Emulated, GpuTuning, testing::Values(Chip::gfx950, Chip::sm_90),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace halfbyte::gpu
