#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "distributed/placement.h"
#include "engine/loaded_model.h"
#include "engine/parallel/local_workers.h"
#include "model/layout.h"
#include "support/environment.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

using testing::ElementsAre;

/// Its bytes are small, so that they are finite in every format.
MatrixBand small_bytes(WeightFormat format, int rows, int columns) {
    std::mt19937 random(5);
    MatrixBand band;
    band.resize({format, rows, columns, format == WeightFormat::fp8 ? 128 : 0}, rows);
    std::ranges::generate(band.values, [&] { return 0x20 + random() % 0x20; });
    std::ranges::generate(band.scale_codes, [&] { return 0x38 + random() % 8; });
    std::ranges::generate(band.scales, [&] { return 1 + random() % 100; });
    return band;
}

std::vector<float> decoded(const MatrixBand& band, int row) {
    std::vector<float> values(band.shape.columns);
    band.decode_row(row, values);
    return values;
}

TEST(Shards, OfEveryFormatHoldTheValuesOfTheWhole) {
    using enum WeightFormat;
    for (const WeightFormat format : {f32, f16, bf16, fp8, mxfp4, nvfp4, int8}) {
        const MatrixBand whole = small_bytes(format, 3, 384);
        const StoredMatrix stored = StoredMatrix::in_memory("whole", whole);
        const std::vector<float> row = decoded(whole, 2);

        for (const int width : {32, 96, 128, 192}) {
            for (int first = 0; first < 384; first += width) {
                EXPECT_EQ(decoded(stored.slice_columns(first, width).read_all(), 2),
                          std::vector(row.begin() + first, row.begin() + first + width))
                    << name_of(format) << ", " << width << " from " << first;
            }
        }

        MatrixBand band = whole;
        for (const int first : {2, 3}) {
            stored.padded_to(8).read(first, 2, band);
            EXPECT_EQ(decoded(band, 0), first == 2 ? row : std::vector<float>(384));
            EXPECT_EQ(decoded(band, 1), std::vector<float>(384));
        }
    }
}

TEST(Shards, ThatDoNotDivideGetTheSizesThatDo) {
    const auto refusal = [](const char* fixture, const Layout& layout) {
        const ModelConfig config = read_model_config(kFixtureModels / fixture / "config.json");
        return error_of([&] { check_layout(config, layout, false); });
    };
    EXPECT_EQ(refusal("glm-wide", {.tp = 3}),
              "this model cannot run as TP3: 8 attention heads do not divide among 3 ranks. --tp "
              "can be 1, 2, 4, 8");
    EXPECT_THAT(refusal("glm-wide", {.tp = 4, .ep = 3}),
                testing::EndsWith("--ep-size 3 does not divide --tp 4. --ep-size can be 1, 2, 4"));
    EXPECT_THAT(refusal("glm-wide", {.tp = 4, .dp = 3, .dp_attention = true}),
                testing::EndsWith("--dp can be 1, 2, 4"));
    EXPECT_THAT(
        refusal("qwen2", {.tp = 2}),
        testing::EndsWith("of 96 cannot be cut into 2 parts at multiples of 32. --tp can be 1"));
    EXPECT_THAT(refusal("llama", {.tp = 2, .ep = 2}), testing::HasSubstr("has no experts"));
}

TEST(Placement, DividesNodesAmongRanksOrRanksAmongNodes) {
    const std::vector<MemoryDomain> domains = {{0, {0, 1}}, {1, {2, 3}}, {4, {4}}, {5, {5}}};

    EXPECT_THAT(place_rank(domains, 0, 2).cpus, ElementsAre(0, 1, 2, 3));
    EXPECT_THAT(place_rank(domains, 1, 2).nodes, ElementsAre(4, 5));
    EXPECT_THAT(place_rank(domains, 2, 4).nodes, ElementsAre(4));
    EXPECT_EQ(place_rank(domains, 2, 4).sharers, 1);
    EXPECT_THAT(place_rank(domains, 3, 8).cpus, ElementsAre(2, 3));
    EXPECT_EQ(place_rank(domains, 3, 8).sharers, 2);
}

TEST(Placement, FindsTheNodeOfAPciDevice) {
    const TempFolder root;
    root.write("sys/bus/pci/devices/0000:3b:00.0/numa_node", "1\n");
    root.write("sys/bus/pci/devices/0000:4c:00.0/numa_node", "-1\n");

    EXPECT_EQ(node_of_pci_device("0000:3B:00.0", root.path()), 1);
    EXPECT_EQ(node_of_pci_device("0000:4C:00.0", root.path()), std::nullopt);
    EXPECT_EQ(node_of_pci_device("", root.path()), std::nullopt);
}

TEST(Placement, PutsEachRankOnTheNodeOfItsGpu) {
    const SetVariables machine(
        {{"HWLOC_SYNTHETIC", "package:4 [numa] pu:1"}, {"HWLOC_THISSYSTEM", "0"}});
    const std::array<std::optional<int>, 4> gpu_nodes = {3, 3, std::nullopt, 9};
    std::array<std::vector<int>, 4> nodes;
    const auto note_nodes = [&](const WorkerInfo& worker) {
        nodes.at(worker.rank) = worker.nodes;
        worker.place.least(0);  // until all have
        return fail("enough"), nullptr;
    };
    error_of([&] {
        const LocalWorkers workers(
            std::make_unique<ControlPlane>(4, std::chrono::seconds(60)), {.tp = 4}, {}, note_nodes,
            LocalWorkers::Gpus{[&](int rank) { return gpu_nodes.at(rank); }});
    });

    const std::vector all = {0, 1, 2, 3};
    EXPECT_THAT(nodes, ElementsAre(ElementsAre(3), ElementsAre(3), all, all));
}

TEST(Placement, BindsAThreadToItsCpus) {
    const MemoryDomain first = find_memory_domains().front();
    std::async(std::launch::async, [&] {
        bind_this_thread({{first.node}, {first.cpus.back()}});
        EXPECT_EQ(sched_getcpu(), first.cpus.back());
        EXPECT_THAT(find_memory_domains().front().cpus, ElementsAre(first.cpus.back()));
    }).get();
}

}  // namespace
}  // namespace halfbyte
