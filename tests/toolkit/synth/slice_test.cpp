#include <gmock/gmock.h>

#include <cmath>
#include <regex>
#include <set>

#include "device/reference/reference_backend.h"
#include "engine/runner/model_runner.h"
#include "engine/runner/workload.h"
#include "model/inspect.h"
#include "support/errors.h"
#include "support/temp_folder.h"
#include "toolkit/synth/presets.h"
#include "toolkit/synth/slice.h"

namespace halfbyte {
namespace {

using testing::IsEmpty;

const std::filesystem::path kModelFixtures = "tests/fixtures/models";

/// Names with their types and shapes, but for the image tower and what depends on the vocabulary.
std::set<std::string> tensors_in(const std::filesystem::path& folder) {
    const std::regex left_out("visual|vision|mm_projector|embed|head.weight|tid2eid");
    std::set<std::string> lines;
    for (const StoredTensor& tensor : read_shards(folder).tensors) {
        if (!std::regex_search(tensor.name, left_out)) {
            lines.insert(
                fmt::format("{} {} {}", tensor.name, tensor.dtype, format_shape(tensor.shape)));
        }
    }
    return lines;
}

SynthOptions all_of(const std::string& fixture) {
    const ModelConfig config = read_model_config(kModelFixtures / fixture / "config.json");
    return {.dense_layers = config.layer_count(),
            .vocab_size = 512,
            .mtp = config.mtp_layers > 0,
            .like = kModelFixtures / fixture,
            .layers = config.layer_count()};
}

TEST(Slice, StoresEachFamilyAsItsFixtureDoes) {
    for (const char* name :
         {"glm5-next-wide", "deepseek-v4-wide", "gpt-oss", "gpt-oss-wide", "kimi-k25-wide"}) {
        const TempFolder folder;
        write_synthetic_checkpoint(all_of(name), folder.path());
        EXPECT_THAT(tensors_in(folder.path()),
                    testing::ContainerEq(tensors_in(kModelFixtures / name)))
            << name;
    }
}

TEST(Slice, OfEachFamilyRunsAndGivesLogitsOfAboutUnitSize) {
    for (const char* name : {"glm5-next-wide", "qwen3-5-moe-wide", "deepseek-v4-wide",
                             "gpt-oss-wide", "kimi-k25-wide", "glm-fp8"}) {
        SCOPED_TRACE(name);
        const TempFolder folder;
        write_synthetic_checkpoint(all_of(name), folder.path());
        const Inspection report = inspect_model(folder.path());
        ASSERT_THAT(report.problems, IsEmpty());
        EXPECT_THAT(report.unused_tensors, IsEmpty());
        EXPECT_THAT(report.dead_exclude_patterns, IsEmpty());

        const Workload step = {.rows = 40};
        ModelRunner runner(*report.config, Checkpoint(folder.path()), make_reference_backend(),
                           sizing_for({&step, 1}, *report.config, {}));
        const StepOutput output =
            runner.run(plan_of(step, runner.capacity(), {.temperature = 0}, 0));

        // The best of 512 such logits is near 3, and their log-sum-exp near 6.7.
        EXPECT_NEAR(output.entries.at(0).sampled.at(0).logprob, -3.7, 1.2);
    }
}

TEST(Slice, OfEachPresetHasEveryKindOfItsAttention) {
    const auto kinds = [](const ModelConfig& config) {
        std::set<std::string> all;
        for (const std::string& line : describe_attention(config)) {
            all.insert(line.substr(line.find(':')));
        }
        return all;
    };
    const TempFolder folder;
    for (const SynthPreset& preset : synth_presets()) {
        SCOPED_TRACE(preset.name);
        const std::filesystem::path whole = folder.write("whole.json", preset.config);
        const ModelConfig config =
            read_model_config(folder.write("slice.json", ModelSlice(whole, {}).config_json({})));

        EXPECT_EQ(kinds(config), kinds(read_model_config(whole)));
        EXPECT_EQ(config.layer_count(), 4);
        EXPECT_EQ(config.vocab_size, 8192);
        EXPECT_EQ(config.mtp_layers, 0);
        if (config.moe) {
            EXPECT_EQ(config.moe->experts, 32);
            EXPECT_GE(std::ranges::count_if(config.layers, &LayerConfig::has_experts), 3);
        }
    }
}

TEST(Slice, RefusesWhatTheModelLacksAndLeavesNothing) {
    const TempFolder parent;
    const auto error = [&](const SynthOptions& options) {
        return error_of([&] { write_synthetic_checkpoint(options, parent / "out"); });
    };
    EXPECT_TRUE(mentions(error({.like = "gpt"}), {"--like gpt", "gpt-oss-120b"}));
    EXPECT_TRUE(mentions(error({.mtp = true, .like = "gpt-oss-120b"}), {"no MTP layer"}));
    EXPECT_TRUE(mentions(error({.like = "gpt-oss-120b", .layers = 37}), {"only 36"}));
    EXPECT_TRUE(mentions(error({.moe_layers = 5, .like = "gpt-oss-120b"}), {"--moe-layers"}));
    EXPECT_TRUE(mentions(error({.layers = 2}), {"--like"}));
    EXPECT_TRUE(std::filesystem::is_empty(parent.path()));
}

}  // namespace
}  // namespace halfbyte
