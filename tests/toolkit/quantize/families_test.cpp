// The quantizer and `eval kl` on models with recurrent layers, windows, pools and
// hyper-connections.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <numeric>
#include <set>

#include "base/files.h"
#include "device/cpu/cpu_backend.h"
#include "device/reference/reference_backend.h"
#include "model/inspect.h"
#include "support/errors.h"
#include "support/temp_folder.h"
#include "toolkit/eval/kl.h"
#include "toolkit/quantize/calibration_run.h"
#include "toolkit/quantize/helpers.h"
#include "toolkit/quantize/quantize.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;
using enum WeightFormat;
using testing::Contains;
using testing::IsEmpty;

std::unique_ptr<Backend> one_cpu() {
    return make_cpu_backend(find_kernels("auto"), 1);
}

std::vector<std::uint8_t> stored_bytes_of(const StoredTensor& tensor) {
    std::vector<std::uint8_t> bytes(tensor.bytes);
    tensor.read(0, bytes);
    return bytes;
}

/// Ends the pass that the last layer's MLPs left off.
std::vector<float> after_final_norm(const ModelConfig& config, const Checkpoint& checkpoint,
                                    const IntermediateTensors& states) {
    const std::unique_ptr<Backend> device = make_reference_backend();
    const auto is_outside = [](const WeightSpec& spec) { return spec.layer == kNoLayer; };
    const NormWeights norm =
        load_weights(config, checkpoint, *device,
                     {.room = SIZE_MAX, .shows_progress = false, .only = is_outside})
            .final_norm;
    device->reserve({});

    const Floats rows = device->constant(states.residual, config.hidden_size);
    if (const auto& settings = config.streams) {
        const int count = settings->count;
        const Floats streams =
            device->constant(states.streams, count * config.hidden_size).split_heads(count);
        device->run(op::WriteStreams{rows, device->constant(states.mixing, op::mixing_width(count)),
                                     streams});
        device->run(op::ReadStreams{.streams = streams,
                                    .projection = norm.streams->projection,
                                    .scales = norm.streams->scales,
                                    .offsets = norm.streams->offsets,
                                    .norm_epsilon = config.norm_epsilon,
                                    .epsilon = settings->epsilon,
                                    .output = rows});
    }
    const Floats normed = device->allocate<float>(rows.rows, rows.width);
    device->run(op::RmsNorm{rows, {}, norm.weight, config.residual_epsilon(), normed});
    return device->download(normed);
}

class EachFamily : public testing::TestWithParam<const char*> {
protected:
    /// Some of them span two steps, and each later one finds used pages and states.
    CalibrationText prompts() const {
        const Json cases = read_json_file(folder / "expected.json").at("cases");
        CalibrationText text;
        while (count_tokens(text) < 300) {
            for (const auto& [name, each] : cases.items()) {
                if (name.starts_with("wide")) {
                    text.push_back(each.at("prompt_ids"));
                }
            }
        }
        return text;
    }

    /// A model whose experts are MXFP4 already needs something else to quantize.
    static QuantizeOptions options() {
        return {.rules = {{R"(re:layers\.1\.(\w+_)?attn\.)", fp8},
                          {R"(re:layers\.1\..*\.(o_proj|out_proj|wo_b))", mxfp4}}};
    }

    /// By the engine, which has each prompt alone.
    static std::vector<float> scores_of(const fs::path& model, const CalibrationText& text) {
        std::vector<float> scores;
        for (const std::vector<TokenId>& prompt : text) {
            std::ranges::copy(score(model, one_cpu(), prompt), std::back_inserter(scores));
        }
        return scores;
    }

    const fs::path folder = kModels / GetParam();
    const ModelConfig config = read_model_config(folder / "config.json");
    const Checkpoint checkpoint{folder};
};

TEST_P(EachFamily, CalibrationReachesTheStatesOfTheWholePass) {
    const CalibrationText text = prompts();
    ThreadPool pool(1);
    CalibrationRun run(config, checkpoint, text, {find_kernels("auto"), pool});
    for (int layer = 0; layer < config.layer_count(); ++layer) {
        for (const MlpUse& mlp : run.enter_layer(layer)) {
            run.add_outputs(mlp);
        }
    }

    const OfflinePrefill prefill = {{text.begin(), text.end()}};
    ModelRunner runner(config, checkpoint, one_cpu(), prefill.sizing(config, {}));
    std::vector<float> whole;
    prefill.for_each_step(runner.capacity(), [&](const StepPlan& plan, int /*first_row*/) {
        std::ranges::copy(runner.hidden_states(plan), std::back_inserter(whole));
    });

    // The sums differ in their order, which may change how a later input is rounded.
    const double distance =
        mean_distance(after_final_norm(config, checkpoint, run.states()), whole);
    EXPECT_LT(distance, 1e-3);
}

TEST_P(EachFamily, PromptsThatShareOfflineStepsGetTheEnginesScores) {
    CalibrationText text;
    for (const int length : {150, 2, 140, 17, 300, 33}) {
        std::vector<TokenId>& prompt = text.emplace_back();
        for (int position = 0; position < length; ++position) {
            prompt.push_back((length + 7 * position * position) % 250);
        }
    }
    OfflinePrefill prefill = {.max_running = 3};
    std::vector<TokenId> next;
    for (const std::span<const TokenId> prompt : text) {
        prefill.prompts.push_back(prompt.first(prompt.size() - 1));
        next.insert(next.end(), prompt.begin() + 1, prompt.end());
    }

    ModelRunner runner(config, checkpoint, one_cpu(), prefill.sizing(config, {}));
    std::vector<float> scores;
    prefill.for_each_step(runner.capacity(), [&](const StepPlan& plan, int /*first_row*/) {
        const std::vector<float> states = runner.hidden_states(plan);
        for (std::span rest(states); !rest.empty(); rest = rest.subspan(config.hidden_size)) {
            const std::vector<float> logits = runner.logits(rest.first(config.hidden_size));
            scores.push_back(
                -eval::compare_logits(logits, logits, next[scores.size()]).baseline_loss);
        }
    });
    EXPECT_THAT(scores, testing::Pointwise(testing::FloatNear(1e-4F), scores_of(folder, text)));
}

TEST_P(EachFamily, TheOutputKeepsAllThatItDoesNotConvert) {
    const TempFolder output;
    const Quantizer quantizer(folder, options());
    quantizer.run(output.path());

    const Inspection report = inspect_model(output.path());
    EXPECT_THAT(report.problems, IsEmpty());
    EXPECT_THAT(report.dead_exclude_patterns, IsEmpty());
    EXPECT_EQ(report.unused_tensors, inspect_model(folder).unused_tensors);

    const Checkpoint written(output.path());
    std::set<std::string> of_matrices;
    for (const PlannedMatrix& matrix : quantizer.plan().matrices) {
        const std::string& name = matrix.spec.name;
        EXPECT_NE(written.find(matrix.spec.tensor_name()), nullptr) << name;
        EXPECT_TRUE(matrix.is_converted || values_of(written, name) == values_of(checkpoint, name))
            << name;
        for (const StoredTensor* tensor : matrix.source.tensors()) {
            of_matrices.insert(tensor->name);
        }
    }
    for (const StoredTensor& tensor : checkpoint.tensors()) {
        if (!of_matrices.contains(tensor.name)) {
            const StoredTensor* copy = written.find(tensor.name);
            ASSERT_NE(copy, nullptr) << tensor.name;
            EXPECT_TRUE(copy->dtype == tensor.dtype && copy->shape == tensor.shape &&
                        stored_bytes_of(*copy) == stored_bytes_of(tensor))
                << tensor.name;
        }
    }
}

TEST_P(EachFamily, KlHasTheEnginesPerplexitiesForAModelAndItsQuantizedForm) {
    const TempFolder output;
    Quantizer(folder, options()).run(output.path());
    const ModelConfig new_config = read_model_config(output / "config.json");
    const Checkpoint quantized(output.path());

    const CalibrationText text = prompts();
    const eval::Divergence found = eval::measure_divergence({config, checkpoint, one_cpu},
                                                            {new_config, quantized, one_cpu}, text);

    const auto loss_of = [&](const fs::path& model) {
        const std::vector<float> scores = scores_of(model, text);
        return -std::reduce(scores.begin(), scores.end(), 0.0) / std::ssize(scores);
    };
    EXPECT_NEAR(std::log(found.baseline_perplexity), loss_of(folder), 1e-5);
    EXPECT_NEAR(std::log(found.candidate_perplexity), loss_of(output.path()), 1e-5);
    EXPECT_GT(found.mean_kl.value, 0);
    EXPECT_LT(found.mean_kl.value, 0.1);
}

TEST_P(EachFamily, NoBroadChoiceQuantizesAGate) {
    for (const WeightFormat format : {fp8, mxfp4}) {
        for (const PlannedMatrix& matrix :
             plan_quantization(config, checkpoint, {{"*", format}}).matrices) {
            const WeightRole role = matrix.spec.role;
            if (role == WeightRole::gate || role == WeightRole::router) {
                EXPECT_FALSE(is_quantized(matrix.shape.format)) << matrix.spec.name;
            }
        }
    }

    Checkpoint at_load(folder);
    quantize_at_load(at_load, config, {.dense = int8});
    for (const WeightSpec& spec : weight_table(config)) {
        if (spec.is_matrix() && spec.role == WeightRole::gate) {
            EXPECT_EQ(at_load.matrix(spec.name, spec.rows, spec.columns).shape.format, bf16);
        }
    }
    const std::vector<TokenId> prompt = prompts().front();
    EXPECT_LT(mean_distance(score(folder, one_cpu(), prompt, {.dense = int8}),
                            score(folder, one_cpu(), prompt)),
              0.08);
}

INSTANTIATE_TEST_SUITE_P(Fixtures, EachFamily,
                         testing::Values("glm5-next", "glm5-next-wide", "qwen3-5",
                                         "qwen3-5-moe-wide", "deepseek-v4", "deepseek-v4-wide",
                                         "gpt-oss", "gpt-oss-wide", "kimi-k25", "kimi-k25-wide"));

TEST(Patterns, ReachEveryFamilysMtpLayerAndAGateByItsName) {
    struct Case {
        const char* model;
        const char* pattern;
        const char* module;
    };
    for (const auto& [model, pattern, module] : std::vector<Case>{
             {"qwen3-5", "mtp.fc", "mtp.fc"},
             {"qwen3-5", "mtp.mlp.up_proj", "mtp.layers.0.mlp.up_proj"},
             {"qwen3-5", "layers.0.linear_attn.in_proj_a",
              "model.language_model.layers.0.linear_attn.in_proj_a"},
             {"deepseek-v4", "mtp.attn.wq_a", "mtp.0.attn.wq_a"},
             {"deepseek-v4", "mtp.0.e_proj", "mtp.0.e_proj"},
             {"glm5-next-wide", "mtp.eh_proj", "model.language_model.layers.3.eh_proj"},
         }) {
        const Quantizer quantizer(kModels / model, {.rules = {{pattern, fp8}}});
        std::vector<std::string> reached;
        for (const PlannedMatrix& matrix : quantizer.plan().matrices) {
            if (matrix.shape.format == fp8) {
                reached.push_back(matrix.spec.name);
            }
        }
        EXPECT_THAT(reached, testing::ElementsAre(module)) << pattern;
    }
}

TEST(Input, ThatIsMxfp4AlreadySaysSo) {
    for (const char* name : {"gpt-oss-wide", "deepseek-v4-wide"}) {
        EXPECT_TRUE(fails_with([&] { return Quantizer(kModels / name, {}); },
                               {"the routed experts are MXFP4 already", "--mxfp4"}));
    }
}

TEST(Output, OfKimiWarnsOfRoundingTwiceAndDropsTheOldConfig) {
    const TempFolder input(kModels / "kimi-k25-wide");
    input.write("tiktoken.model", "ranks");
    const TempFolder output;
    testing::internal::CaptureStderr();
    Quantizer(input.path(), {}).run(output.path());
    EXPECT_TRUE(mentions(testing::internal::GetCapturedStderr(), {"INT4 already"}));

    const Json config = read_json_file(output / "config.json");
    EXPECT_FALSE(config.at("text_config").contains("quantization_config"));
    EXPECT_THAT(
        config.at("quantization_config").at("exclude").get<std::set<std::string>>(),
        testing::IsSupersetOf({"language_model.lm_head", "vision_tower.encoder.blocks.0.wo"}));
    EXPECT_EQ(read_file(output / "tiktoken.model"), "ranks");
}

TEST(Output, OfDeepseekV4RestatesItsExpertsFormat) {
    const TempFolder folder;
    Quantizer(kModels / "deepseek-v4-wide", {.rules = {{"experts", fp8}}}).run(folder / "fp8");
    EXPECT_EQ(read_json_file(folder / "fp8/config.json").at("expert_dtype"), "fp8");

    Quantizer(folder / "fp8", {}).run(folder / "fp4");
    EXPECT_EQ(read_json_file(folder / "fp4/config.json").at("expert_dtype"), "fp4");
}

TEST(Calibration, OfSharedExpertsLeavesTheStoredMxfp4AndFp8Alone) {
    const TempFolder folder;
    const Quantizer quantizer(
        kModels / "deepseek-v4-wide",
        {.rules = {{"shared_experts", mxfp4}, {"attn", fp8}, {"e_proj", fp8}, {"h_proj", fp8}},
         .calibration_file = folder.write("text.txt", random_words(100))});
    for (const PlannedMatrix& matrix : quantizer.plan().matrices) {
        EXPECT_EQ(matrix.is_converted, matrix.spec.role == WeightRole::shared_expert)
            << matrix.spec.name;
    }
    EXPECT_EQ(quantizer.run(folder / "out").calibrated, 3);
}

TEST(Output, OfGptOssHasOpenAisRowsUnderQuarksNames) {
    const auto tensors_of = [](const fs::path& folder) {
        std::map<std::string, std::vector<std::uint8_t>> tensors;
        for (const StoredTensor& tensor : read_safetensors_header(folder / kSingleWeightsFile)) {
            tensors[tensor.name] = stored_bytes_of(tensor);
        }
        return tensors;
    };
    const TempFolder output;
    Quantizer(kModels / "gpt-oss-wide", {.rules = {{"o_proj", fp8}}, .threads = 2})
        .run(output.path());
    const auto stacks = tensors_of(kModels / "gpt-oss-wide");
    const auto singles = tensors_of(output.path());

    for (const char* matrix : {"gate_up_proj", "down_proj"}) {
        for (const auto& [part, stack] :
             {std::pair("weight", "blocks"), std::pair("weight_scale", "scales"),
              std::pair("bias", "bias")}) {
            std::vector<std::uint8_t> joined;
            for (int expert = 0; expert < 4; ++expert) {
                const std::string name =
                    fmt::format("model.layers.1.mlp.experts.{}.{}.{}", expert, matrix, part);
                std::ranges::copy(singles.at(name), std::back_inserter(joined));
            }
            EXPECT_TRUE(joined ==
                        stacks.at(fmt::format("model.layers.1.mlp.experts.{}_{}", matrix, stack)))
                << matrix << " " << part;
        }
    }
}

TEST(Output, OfGptOssNamesWhatItKeepsAndHoldsFp8ExpertsApart) {
    const TempFolder folder;
    Quantizer(kModels / "gpt-oss", {.rules = {{"layers.0", std::nullopt}}}).run(folder / "kept");
    const std::set<std::string> excluded =
        read_json_file(folder / "kept/config.json").at("quantization_config").at("exclude");
    EXPECT_THAT(excluded, Contains("model.layers.0.mlp.experts.3.gate_up_proj"));
    EXPECT_THAT(inspect_model(folder / "kept").dead_exclude_patterns, IsEmpty());

    testing::internal::CaptureStderr();
    Quantizer(kModels / "gpt-oss", {.rules = {{"experts", fp8}}}).run(folder / "fp8");
    EXPECT_TRUE(mentions(testing::internal::GetCapturedStderr(), {"cannot share a matrix"}));
    EXPECT_THAT(inspect_model(folder / "fp8").problems, IsEmpty());
}

TEST(Resume, OfRowsThatAlternateGivesTheSameBytes) {
    const TempFolder folder;
    QuantizeOptions options = {.calibration_file = folder.write("text.txt", random_words(200))};
    Quantizer(kModels / "gpt-oss", options).run(folder / "whole");

    // So stops fall between an expert's gate and up too.
    int steps = 0;
    options.should_stop = [&] { return ++steps % 19 == 0; };
    const Quantizer quantizer(kModels / "gpt-oss", options);
    while (fails_with([&] { quantizer.run(folder / "pieces"); }, {"interrupted"})) {
    }
    EXPECT_GT(steps, 100);
    EXPECT_TRUE(files_of(folder / "pieces") == files_of(folder / "whole"));
}

}  // namespace
}  // namespace halfbyte
