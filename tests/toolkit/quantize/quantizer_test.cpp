#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <map>
#include <random>
#include <set>

#include "base/files.h"
#include "device/cpu/cpu_backend.h"
#include "device/reference/reference_backend.h"
#include "model/inspect.h"
#include "support/errors.h"
#include "support/saved_files.h"
#include "support/temp_folder.h"
#include "text/tokenizer/tokenizer.h"
#include "toolkit/quantize/helpers.h"
#include "toolkit/quantize/quantize.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;
using enum WeightFormat;

const fs::path kGlm = kModels / "glm-bf16";  // layer 0 is dense, and layer 4 is the MTP layer
const std::vector<TokenId> kPrompt = {5,   200, 17, 99,  31, 250, 8,   64,
                                      120, 77,  3,  180, 45, 9,   210, 33};
constexpr auto kKeep = std::nullopt;

WeightFormat planned(const Quantizer& quantizer, const std::string& module) {
    const auto name_of = [](const PlannedMatrix& matrix) { return matrix.spec.name; };
    return std::ranges::find(quantizer.plan().matrices, module, name_of)->shape.format;
}

std::function<bool()> stop_after(int steps) {
    return [steps]() mutable { return --steps == 0; };
}

TEST(Patterns, OverrideTheDefaultAndOneAnotherInOrder) {
    const Quantizer quantizer(kGlm, {.rules = {{"*", fp8},
                                               {"re:.*layers\\.[12]\\.mlp", mxfp4},
                                               {"mtp", kKeep},
                                               {"mtp.eh_proj", mxfp4},
                                               {"indexer", kKeep}}});
    const std::map<std::string, WeightFormat> expected = {
        {"model.embed_tokens", bf16},
        {"lm_head", bf16},
        {"model.layers.0.self_attn.indexer.wk", bf16},
        {"model.layers.1.mlp.gate", bf16},
        {"model.layers.1.mlp.shared_experts.gate_proj", mxfp4},
        {"model.layers.3.mlp.experts.7.up_proj", fp8},
        {"model.layers.4.mlp.experts.0.up_proj", bf16},
        {"model.layers.4.eh_proj", mxfp4},
    };
    for (const auto& [module, format] : expected) {
        EXPECT_EQ(planned(quantizer, module), format) << module;
    }
}

TEST(Patterns, ThatChangeNothingAreErrors) {
    const std::vector<std::pair<FormatRule, std::string>> cases = {
        {{"model.decoder.*", kKeep}, "\"model.decoder.*\" matches no module"},
        {{"expert", fp8}, "matches no module"},
        {{"re:(", fp8}, "matches no module"},
        {{"", fp8}, "matches no module"},
        {{"mlp.gate", mxfp4}, "never quantized"},
        {{"*head", fp8}, "hold unquantized, such as lm_head"},
        {{"experts", kKeep}, "nothing to quantize"},
    };
    for (const auto& each : cases) {
        EXPECT_TRUE(
            fails_with([&] { return Quantizer(kGlm, {.rules = {each.first}}); }, {each.second}));
    }
}

TEST(Output, HoldsFp8WithinItsPrecisionAndDescribesIt) {
    const TempFolder output;
    Quantizer(kGlm, {.rules = {{"q_b_proj", fp8}, {"layers.0.mlp", fp8}, {"mtp.mlp.experts", fp8}}})
        .run(output.path());

    for (const char* module :
         {"model.layers.0.self_attn.q_b_proj", "model.layers.0.mlp.down_proj"}) {
        const std::vector<float> original = values_of(Checkpoint(kGlm), module);
        const std::vector<float> rounded = values_of(Checkpoint(output.path()), module);
        ASSERT_NE(original, rounded);
        for (std::size_t i = 0; i < original.size(); ++i) {
            ASSERT_NEAR(rounded[i], original[i], std::abs(original[i]) / 16 + 1e-5) << module << i;
        }
    }
    EXPECT_TRUE(
        mentions(read_text_file(output / "config.json"),
                 {R"("model.layers.4.mlp.experts*": {)",
                  R"("model.layers.0.self_attn.q_b_proj": {)", R"("qscheme": "per_block")"}));
    EXPECT_TRUE(Checkpoint(output.path()).dead_exclude_patterns().empty());
    EXPECT_EQ(read_text_file(output / "tokenizer.json"), read_text_file(kGlm / "tokenizer.json"));
}

TEST(Output, KeepsEveryValueOfAMatrixThatHasItsFormatAlready) {
    for (const char* name : {"glm-fp8", "glm-mixed", "deepseek-v32"}) {
        const TempFolder output;
        const Quantizer quantizer(kModels / name, {.rules = {{"self_attn", fp8}}});
        quantizer.run(output.path());

        const Checkpoint written(output.path());
        std::set<WeightFormat> kept;
        for (const PlannedMatrix& matrix : quantizer.plan().matrices) {
            if (!matrix.is_converted) {
                kept.insert(matrix.shape.format);
                EXPECT_TRUE(values_of(written, matrix.spec.name) ==
                            values_of(quantizer.checkpoint(), matrix.spec.name))
                    << name << " " << matrix.spec.name;
            }
        }
        EXPECT_TRUE(kept.contains(fp8)) << name;
    }
}

TEST(Output, NeverReplacesAnything) {
    const TempFolder input(kModels / "qwen3");
    const auto before = files_of(input.path());
    const Quantizer quantizer(input.path(), {});
    const TempFolder other;
    other.write("notes.txt", "mine");
    const TempFolder finished;
    quantizer.run(finished.path());

    EXPECT_TRUE(fails_with([&] { quantizer.run(input / "."); }, {"is the input"}));
    EXPECT_TRUE(fails_with([&] { quantizer.run(other.path()); }, {"is not empty"}));
    EXPECT_TRUE(fails_with([&] { quantizer.run(other / "notes.txt"); }, {"is a file"}));
    EXPECT_TRUE(fails_with([&] { quantizer.run(finished.path()); }, {"a finished checkpoint"}));
    EXPECT_TRUE(files_of(input.path()) == before);
    EXPECT_EQ(files_of(other.path()).size(), 1U);
}

TEST(Output, IsRefusedWhileAnotherRunWritesItOrIfTheDiskIsTooSmall) {
    const TempFolder folder;
    const PartialOutput first(folder / "a", {}, {{"t", "U8", {4}}}, 100, {});
    EXPECT_TRUE(fails_with([&] { Quantizer(kGlm, {}).run(folder / "a"); }, {"another halfbyte"}));

    const auto write_a_petabyte = [&] {
        return PartialOutput(folder / "b", {}, {{"t", "U8", {1'000'000'000'000'000}}}, 100, {});
    };
    EXPECT_TRUE(fails_with(write_a_petabyte, {"needs 1.0 PB", "the disk has only"}));
}

TEST(Input, WithNanIsReportedByTensorWhetherQuantizedOrKept) {
    for (const char* name : {"model.layers.1.mlp.up_proj.weight",
                             "model.layers.2.self_attn.o_proj.weight", "model.norm.weight"}) {
        const TempFolder input(kModels / "qwen3");
        std::string bytes = read_text_file(input / kSingleWeightsFile);
        bytes.replace(Checkpoint(input.path()).find(name)->offset + 10, 2, "\xC0\x7F");
        input.write(kSingleWeightsFile, bytes);

        const TempFolder output;
        EXPECT_TRUE(
            fails_with([&] { Quantizer(input.path(), {}).run(output.path()); }, {name, "NaN"}));
        EXPECT_FALSE(fs::exists(output / "config.json"));
    }
}

TEST(Resume, GivesTheSameBytesOnAnyThreadsAndNeverLooksWhole) {
    const TempFolder text;
    for (const fs::path& calibration : {fs::path(), text.write("text.txt", random_words(200))}) {
        QuantizeOptions options = {
            .max_shard_bytes = 700'000, .calibration_file = calibration, .calibration_length = 64};
        const TempFolder whole;
        Quantizer(kGlm, options).run(whole.path());

        const TempFolder pieces;
        options.threads = 2;
        for (const int steps : {1, 100, 40, 31}) {
            options.should_stop = stop_after(steps);
            ASSERT_TRUE(
                fails_with([&] { Quantizer(kGlm, options).run(pieces.path()); }, {"interrupted"}));
            EXPECT_TRUE(fails_with([&] { read_model_config(pieces / "config.json"); },
                                   {"quantize did not finish"}));
            EXPECT_TRUE(fails_with([&] { return Checkpoint(pieces.path()); }, {"did not finish"}));
        }
        int steps_left = 0;
        options.should_stop = [&] { return ++steps_left == 0; };
        const Quantizer last(kGlm, options);
        last.run(pieces.path());

        EXPECT_EQ(172U + steps_left, last.checkpoint().tensors().size());
        EXPECT_TRUE(files_of(pieces.path()) == files_of(whole.path()));
    }
}

TEST(Resume, FinishesARunThatWasKilledWhileItRenamedItsFiles) {
    const fs::path input = kModels / "qwen3";
    const int steps = static_cast<int>(Checkpoint(input).tensors().size());
    const TempFolder output;
    ASSERT_TRUE(
        fails_with([&] { Quantizer(input, {.should_stop = stop_after(steps)}).run(output.path()); },
                   {"interrupted"}));
    fs::rename(output / "model.safetensors.partial", output / "model.safetensors");
    Quantizer(input, {}).run(output.path());

    const TempFolder whole;
    Quantizer(input, {}).run(whole.path());
    EXPECT_TRUE(files_of(output.path()) == files_of(whole.path()));
}

TEST(Resume, FinishesASavedRunButNotANewerOne) {
    const TempFolder input(kModels / "qwen3-moe-wide");
    const std::chrono::sys_seconds written(std::chrono::seconds(1'700'000'000));
    fs::last_write_time(input / kSingleWeightsFile, std::chrono::file_clock::from_sys(written));
    const TempFolder output(kSavedFiles / "half-quantized");
    int steps = 0;
    const Quantizer quantizer(input.path(), {.rules = {{"o_proj", fp8}},
                                             .scale_rule = ScaleRule::least_error,
                                             .should_stop = [&] { return ++steps == 0; }});

    const std::string journal = read_file(output / kQuantizeJournalFile);
    output.write(kQuantizeJournalFile, R"({"version": 3})");
    EXPECT_TRUE(fails_with([&] { quantizer.run(output.path()); }, {"another version of halfbyte"}));

    output.write(kQuantizeJournalFile, journal);
    quantizer.run(output.path());
    EXPECT_EQ(steps, 42 - 37);
    EXPECT_TRUE(read_file(output / kSingleWeightsFile) ==
                read_file(kSavedFiles / "quantized" / kSingleWeightsFile));
}

TEST(Output, ThatWasSavedOpensWholeAndPredictsTheSame) {
    const Inspection report = inspect_model(kSavedFiles / "quantized");
    EXPECT_THAT(report.problems, testing::IsEmpty());
    EXPECT_THAT(report.unused_tensors, testing::IsEmpty());

    const std::vector<float> saved = read_json_file(kSavedFiles / "quantized-logprobs.json");
    EXPECT_THAT(score(kSavedFiles / "quantized", make_reference_backend(), kPrompt),
                testing::Pointwise(testing::FloatNear(1e-4F), saved));
}

TEST(Resume, RefusesOtherOptionsOtherInputAndLostFiles) {
    const TempFolder input(kModels / "qwen3");
    const TempFolder output;
    const auto run = [&](const QuantizeOptions& options) {
        return [&, options] { Quantizer(input.path(), options).run(output.path()); };
    };
    ASSERT_TRUE(fails_with(run({.should_stop = stop_after(3)}), {"interrupted"}));

    EXPECT_TRUE(
        fails_with(run({.scale_rule = ScaleRule::even}), {"--method (then search, now rtn)"}));
    EXPECT_TRUE(fails_with(run({.rules = {{"o_proj", fp8}}}), {"differs in its patterns"}));
    fs::resize_file(output / "model.safetensors.partial", 1000);
    EXPECT_TRUE(fails_with(run({}), {"is missing or cut"}));
    fs::last_write_time(input / kSingleWeightsFile,
                        fs::file_time_type::clock::now() + std::chrono::hours(1));
    EXPECT_TRUE(fails_with(run({}), {"differs in its input files"}));
    output.write(kQuantizeJournalFile, "{}");
    EXPECT_TRUE(fails_with(run({}), {"is damaged"}));
}

TEST(Calibration, BringsEveryArchitectureCloserToTheOriginalOnUnseenText) {
    for (const char* name :
         {"glm-bf16", "deepseek-v3", "qwen3-moe", "llama", "granite-moe", "glm5-next", "qwen3-5",
          "qwen3-5-moe-wide", "deepseek-v4", "gpt-oss", "kimi-k25-wide"}) {
        const fs::path input = kModels / name;
        const TempFolder folder;
        const std::string phrase = random_words(12);
        std::mt19937 random(3);
        const auto text_of = [&](int pieces) {
            std::string text;
            for (int i = 0; i < pieces; ++i) {
                text += phrase.substr(random() % 8, 4);
            }
            return text;
        };
        Quantizer(input, {}).run(folder / "search");
        Quantizer(input, {.calibration_file = folder.write("text.txt", text_of(500)),
                          .calibration_length = 100})
            .run(folder / "calibrated");

        const std::vector<TokenId> unseen = Tokenizer(input).encode(text_of(50), false);
        const auto scores = [&](const fs::path& model) {
            return score(model, make_cpu_backend(find_kernels("auto"), 1), unseen);
        };
        const std::vector<float> original = scores(input);
        const double calibrated = mean_distance(scores(folder / "calibrated"), original);
        const double searched = mean_distance(scores(folder / "search"), original);
        fmt::print("{}: mean error {:.3f}, and {:.3f} without calibration\n", name, calibrated,
                   searched);
        EXPECT_LT(calibrated, 0.9 * searched) << name;
    }
}

TEST(Calibration, FallsBackToTheSearchForFewTokensAttentionAndTheMtpLayer) {
    const TempFolder folder;
    QuantizeOptions options = {.rules = {{"o_proj", mxfp4}, {"layers.0.mlp", mxfp4}}};
    Quantizer(kGlm, options).run(folder / "search");
    options.calibration_file = folder.write("text.txt", random_words(100));
    options.calibration_tokens = 80;
    const Quantizer quantizer(kGlm, options);
    const CalibrationReport report = quantizer.run(folder / "calibrated");

    const Checkpoint search(folder / "search");
    const Checkpoint calibrated(folder / "calibrated");
    int changed = 0;
    for (const PlannedMatrix& matrix : quantizer.plan().matrices) {
        if (values_of(search, matrix.spec.name) != values_of(calibrated, matrix.spec.name)) {
            EXPECT_TRUE(is_mlp(matrix.spec.role) && !matrix.spec.mtp) << matrix.spec.name;
            ++changed;
        }
    }
    EXPECT_GT(report.calibrated, 1);
    EXPECT_GT(report.with_few_tokens, 0);
    EXPECT_EQ(report.calibrated + report.with_few_tokens, 1 + 3 * 8);
    EXPECT_EQ(changed, 3 * report.calibrated);
}

TEST(CalibrationText, IsCutIntoSequencesAndThinnedEvenly) {
    const TempFolder folder;
    const ModelConfig config = read_model_config(kGlm / "config.json");
    const auto read = [&](const char* name, const std::string& content, int most_tokens) {
        return read_calibration_text(folder.write(name, content), kGlm, config, most_tokens, 20);
    };
    const std::string halves = std::string(200, 'x') + std::string(200, 'z');
    const CalibrationText thinned = read("a.txt", halves, 50);
    ASSERT_EQ(thinned.size(), 3U);
    EXPECT_EQ(count_tokens(thinned), 50U);
    EXPECT_NE(thinned.front().front(), thinned.back().front());

    EXPECT_EQ(read("a.jsonl", "\xEF\xBB\xBF{\"Text\": \"" + halves + "\"}\r\n\r\n", 1000),
              read("a.txt", halves, 1000));
    EXPECT_TRUE(fails_with([&] { read("a.txt", "xx", 1000); }, {"a.txt: has 2 tokens"}));
}

TEST(AtLoad, Mxfp4GivesTheBitsOfTheQuantizedCheckpoint) {
    for (const char* name : {"glm-bf16", "glm-fp8", "llama", "glm5-next", "qwen3-5-moe-wide",
                             "deepseek-v4", "gpt-oss", "kimi-k25-wide"}) {
        const TempFolder output;
        // At load, what is stored as FP8 stays so.
        const std::vector<FormatRule> leftovers = {{"*", fp8}, {"experts", mxfp4}};
        Quantizer(kModels / name,
                  {.rules = name == std::string("glm-fp8") ? leftovers : std::vector<FormatRule>{}})
            .run(output.path());
        const auto cpu = [] { return make_cpu_backend(find_kernels("auto"), 2); };
        EXPECT_EQ(score(kModels / name, cpu(), kPrompt, {mxfp4}),
                  score(output.path(), cpu(), kPrompt))
            << name;
    }
}

TEST(AtLoad, DenseQuantizationSparesWhatChoosesAndWhatIsQuantized) {
    const fs::path folder = kModels / "glm-quark-mxfp4";
    for (const WeightFormat dense : {int8, mxfp4}) {
        Checkpoint checkpoint(folder);
        quantize_at_load(checkpoint, read_model_config(folder / "config.json"), {.dense = dense});
        const std::map<std::string, WeightFormat> expected = {
            {"model.embed_tokens", bf16},
            {"lm_head", int8},
            {"model.layers.0.self_attn.o_proj", dense},
            {"model.layers.0.self_attn.indexer.wq_b", bf16},
            {"model.layers.1.mlp.gate", bf16},
            {"model.layers.1.mlp.shared_experts.up_proj", dense},
            {"model.layers.1.mlp.experts.0.up_proj", mxfp4},
        };
        for (const auto& [module, format] : expected) {
            const MatrixShape shape = checkpoint.matrix_layout(module).shape;
            EXPECT_EQ(checkpoint.matrix(module, shape.rows, shape.columns).shape.format, format)
                << module;
        }
    }
    const double moved =
        mean_distance(score(folder, make_reference_backend(), kPrompt, {.dense = int8}),
                      score(folder, make_reference_backend(), kPrompt));
    EXPECT_GT(moved, 0);
    EXPECT_LT(moved, 0.08);
}

TEST(AtLoad, AFormatThatMustBeStoredIsCheckedFor) {
    EXPECT_EQ(score(kModels / "glm-fp8", make_reference_backend(), kPrompt, {fp8}).size(), 15U);
    for (const WeightFormat format : {fp8, nvfp4}) {
        EXPECT_TRUE(fails_with([&] { score(kGlm, make_reference_backend(), kPrompt, {format}); },
                               {name_of(format), "no weight of this checkpoint"}));
    }
}

}  // namespace
}  // namespace halfbyte
