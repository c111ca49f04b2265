// Runs that release 0.1.0 began, and that would have other bytes today.

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "support/errors.h"
#include "support/saved_files.h"
#include "support/temp_folder.h"
#include "toolkit/quantize/earlier_shards.h"
#include "toolkit/quantize/helpers.h"
#include "toolkit/quantize/quantize.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

const fs::path kUnfinished = kSavedFiles / "unfinished";
constexpr int kSteps = 23;  // of a whole run on that input

/// The input's second layer is FP8, and so is a matrix that the model does not use.
class ReleasedRun : public testing::Test {
protected:
    ReleasedRun() {
        fs::copy(kModels / "qwen3-moe-wide/tokenizer.json", input.path());
        const std::chrono::sys_seconds written(std::chrono::seconds(1'700'000'000));
        fs::last_write_time(input / kSingleWeightsFile, std::chrono::file_clock::from_sys(written));
    }

    void run(const TempFolder& output, const std::function<bool()>& should_stop = {}) {
        options.should_stop = should_stop;
        Quantizer(input.path(), options).run(output.path());
    }

    /// Returns the steps that it took. With `stepwise`, it is interrupted after each.
    int finish(const TempFolder& output, bool stepwise = false) {
        int steps = 0;
        const auto go_on = [&] { run(output, [&] { return ++steps > 0 && stepwise; }); };
        while (fails_with(go_on, {"interrupted"}) && steps <= kSteps) {
        }
        const TempFolder whole;
        run(whole);
        EXPECT_TRUE(files_of(output.path()) == files_of(whole.path()));
        return steps;
    }

    TempFolder input{kUnfinished / "input"};
    QuantizeOptions options;
};

TEST_F(ReleasedRun, FromFp8RedoesOnlyWhatIsWidenedNow) {
    // Three steps were left. Attention and the unused matrix are five.
    EXPECT_EQ(finish(TempFolder(kUnfinished / "fp8-input")), 3 + 5);
    EXPECT_EQ(finish(TempFolder(kUnfinished / "fp8-input"), /*stepwise=*/true), 3 + 5);
}

TEST_F(ReleasedRun, FromFp8KeepsTheAttentionThatIsAskedToStaySo) {
    options.rules = {{"layers.1.self_attn", WeightFormat::fp8}};
    EXPECT_EQ(finish(TempFolder(kUnfinished / "fp8-input")), 3 + 1);
}

TEST_F(ReleasedRun, ToFp8AloneKeepsItsScalesUnderTheirNewNames) {
    options.rules = {{"*", WeightFormat::fp8}};
    EXPECT_EQ(finish(TempFolder(kUnfinished / "fp8-output")), 2 + 1);  // and the unused matrix
}

TEST_F(ReleasedRun, IsLeftAsItWasByOtherOptionsOrIfItIsDamaged) {
    const TempFolder output(kUnfinished / "fp8-input");
    const auto refuses = [&](const char* cause) {
        const auto before = files_of(output.path());
        return fails_with([&] { run(output); }, {cause}) && files_of(output.path()) == before;
    };
    options = {.rules = {{"o_proj", WeightFormat::mxfp4}}};
    EXPECT_TRUE(refuses("differs in its patterns"));
    options = {.scale_rule = ScaleRule::even};
    EXPECT_TRUE(refuses("differs in its --method"));

    options = {};
    std::string shard = read_file(output / "model.safetensors.partial");
    output.write("model.safetensors.partial", shard.replace(shard.find("lm_head"), 2, "xx"));
    EXPECT_TRUE(refuses("cannot be resumed"));
}

TEST_F(ReleasedRun, SurvivesAKillBeforeItsNewJournalIsSaved) {
    const TempFolder output(kUnfinished / "fp8-input");
    fs::rename(output / "model.safetensors.partial", output / "model.safetensors.earlier");
    output.write("model.safetensors.partial", "of the new layout");
    output.write("model-00001-of-00002.safetensors.partial", "of other options");
    EXPECT_EQ(finish(output), 3 + 5);
}

/// These runs had taken every step.
class ReleasedCalibration : public ReleasedRun {
protected:
    void SetUp() override {
#ifndef __x86_64__
        GTEST_SKIP() << "a calibration resumes only on the kernels that began it";
#endif
        options = {.calibration_file = kUnfinished / "text.txt", .kernels = "sse2"};
    }
};

TEST_F(ReleasedCalibration, KeepsTheLayersBeforeTheFirstChange) {
    EXPECT_EQ(finish(TempFolder(kUnfinished / "calibrated")), 5 + 3);

    options.rules = {{"layers.1.self_attn", WeightFormat::fp8}};
    EXPECT_EQ(finish(TempFolder(kUnfinished / "calibrated")), 1);
}

TEST_F(ReleasedCalibration, IsFinishedAfterAKillAmongItsLastRenames) {
    const TempFolder output(kUnfinished / "calibrated");
    fs::rename(output / "model.safetensors.partial", output / "model.safetensors");
    output.write("config.json", "{}");
    EXPECT_EQ(finish(output), 5 + 3);
}

TEST_F(ReleasedCalibration, IsRedoneIfItsTextLackedTheBos) {
    input.write("tokenizer_config.json",
                R"({"tokenizer_class": "LlamaTokenizerFast", "bos_token": "$"})");
    EXPECT_EQ(finish(TempFolder(kUnfinished / "calibrated")), 5 + 6);

    options.calibration_tokens = 200;
    EXPECT_TRUE(fails_with([&] { run(TempFolder(kUnfinished / "calibrated")); },
                           {"differs in its calibration text"}));
}

TEST_F(ReleasedCalibration, IsRedoneOnceIfItsThetaWasWrong) {
    input.write("config.json", read_file(kUnfinished / "two-ropes-config.json"));
    EXPECT_EQ(finish(TempFolder(kUnfinished / "two-ropes"), /*stepwise=*/true), 5 + 6);
}

TEST(EarlierShards, AreMovedOneByOneAcrossInterruptions) {
    const TempFolder folder;
    const auto tensors = [](int middle) {
        return std::vector<TensorInfo>{{"a", "U8", {4}},
                                       {"b", "U8", {4}},
                                       {"c", "U8", {middle}},
                                       {"d", "U8", {4}},
                                       {"e", "U8", {4}}};
    };
    {
        PartialOutput earlier(folder.path(), {}, tensors(4), 8, {});
        for (const TensorInfo& tensor : tensors(4)) {
            const std::string bytes(4, tensor.name[0]);
            earlier.write(tensor.name, 0, std::as_bytes(std::span(bytes)));
        }
    }
    folder.write(kQuantizeJournalFile, R"({"version": 1, "settings": {}, "steps": 5})");

    const auto open = [&] {
        return PartialOutput(
            folder.path(), {}, tensors(8), 8, {}, [&](const RunSettings&, std::size_t) {
                return Inheritance{.tensors = tensors(4), .kept = {"a", "b", "d", "e"}};
            });
    };
    const auto move = [&] {
        PartialOutput output = open();
        move_kept_tensors(folder.path(), output, [] { return true; });
    };
    EXPECT_TRUE(fails_with(move, {"interrupted"}));
    EXPECT_EQ(shards_set_aside(folder.path()).size(), 1);  // the first stayed where it was
    move();
    open().finish();

    const Checkpoint moved(folder.path());
    for (const char* name : {"a", "b", "d", "e"}) {
        std::vector<std::uint8_t> bytes(4);
        moved.find(name)->read(0, bytes);
        EXPECT_EQ(bytes, std::vector<std::uint8_t>(4, name[0]));
    }
    EXPECT_EQ(files_of(folder.path()).size(), 3 + 1);
}

}  // namespace
}  // namespace halfbyte
