// Whole models of each family, as sparse files that hold next to nothing but their headers.

#include <gmock/gmock.h>

#include <fstream>
#include <map>

#include "base/files.h"
#include "checkpoint/safetensors_writer.h"
#include "device/cpu/cpu_backend.h"
#include "model/inspect.h"
#include "support/published_configs.h"
#include "support/temp_folder.h"
#include "toolkit/common/declared_formats.h"
#include "toolkit/plan/planner.h"
#include "toolkit/synth/presets.h"
#include "toolkit/synth/storage.h"

namespace halfbyte::plan {
namespace {

using testing::IsEmpty;

std::vector<RandomTensor> tensors_of_model(const std::filesystem::path& file) {
    const ModelConfig config = read_model_config(file);
    const std::vector<WeightSpec> table = weight_table(config);
    return plan_tensors(config, table, DeclaredFormats(file).of(table),
                        read_quantization_config(ConfigReader(file)));
}

struct StandIn : TempFolder {
    explicit StandIn(std::string_view config_text)
        : config(read_model_config(write("config.json", config_text))) {
        const std::vector<RandomTensor> tensors = tensors_of_model(path() / "config.json");
        std::vector<TensorInfo> infos(tensors.size());
        std::ranges::transform(tensors, infos.begin(), &RandomTensor::info);

        const SafetensorsFile whole = lay_out_safetensors(infos, std::uint64_t{1} << 50).at(0);
        const std::filesystem::path weights = write(whole.name, whole.header);
        std::filesystem::resize_file(weights, whole.header.size() + whole.data_bytes);

        // A table of each token's experts is checked as it is loaded, so it cannot be zeros.
        std::fstream out(weights, std::ios::in | std::ios::out | std::ios::binary);
        for (std::uint64_t at = whole.header.size(); const RandomTensor& tensor : tensors) {
            if (tensor.content == RandomTensor::Content::choices) {
                out.seekp(static_cast<std::streamoff>(at));
                draw_tensor(tensor, 0, [&](std::span<const std::uint8_t> bytes) {
                    out.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
                });
            }
            at += *tensor.info.implied_bytes();
        }
    }

    ModelConfig config;
};

/// On eight GPUs with room for any of them, and with few steps to price.
void expect_planned(const StandIn& model) {
    Question question = {.hardware = find_hardware("mi355x"),
                         .sizing = {CacheFormat::fp8_e4m3, 3, 1, 64},
                         .uses_mtp = model.config.mtp_layers > 0,
                         .draft_depth = 1,
                         .accept_length = 3};
    question.hardware.memory_bytes = 1e12;
    const bench::Workload one(
        {.input_len = 6, .output_len = 4, .num_prompts = 1, .max_concurrency = 1});

    const Forecast found =
        forecast({.tp = 8, .ep = model.config.moe ? 8 : 1}, model.config, Checkpoint(model.path()),
                 *make_cpu_backend(find_kernels("auto"), 1), one, question);
    EXPECT_EQ(found.why_not, "");
    EXPECT_GT(found.output_throughput, 0);
}

/// From the `total_size` of each one's model.safetensors.index.json, less its image tower as
/// transformers builds that.
constexpr std::uint64_t kGlm53FlashBytes = 328'326'771'576 - 1'127'254'016;
constexpr std::uint64_t kDeepseekV4FlashBytes = 159'609'485'896;
constexpr std::uint64_t kGptOss120bBytes = 65'248'815'744;
constexpr std::uint64_t kKimiBytes = 595'148'192'736 - 942'287'840;
constexpr std::uint64_t kQwen27bBytes = 55'562'855'904 - 921'460'192;  // of Qwen3.8-27B

void expect_inspected(const StandIn& model, std::uint64_t published_bytes) {
    const Inspection report = inspect_model(model.path());
    EXPECT_THAT(report.problems, IsEmpty());
    EXPECT_THAT(report.unused_tensors, IsEmpty());
    if (published_bytes > 0) {
        EXPECT_EQ(report.bytes, published_bytes);
    }
}

TEST(Presets, AreTheSizeOfThePublishedModelsToTheByte) {
    const std::map<std::string_view, std::uint64_t> published = {
        {"glm-5.3-flash", kGlm53FlashBytes},
        {"qwen3.5-27b", kQwen27bBytes},
        {"deepseek-v4-flash", kDeepseekV4FlashBytes},
        {"gpt-oss-120b", kGptOss120bBytes},
        {"kimi-k2.5", kKimiBytes}};
    const TempFolder folder;
    for (const auto& [name, expected] : published) {
        const auto preset = std::ranges::find(synth_presets(), name, &SynthPreset::name);
        std::uint64_t bytes = 0;
        for (const RandomTensor& tensor :
             tensors_of_model(folder.write("config.json", preset->config))) {
            bytes += *tensor.info.implied_bytes();
        }
        EXPECT_EQ(bytes, expected) << name;
    }
}

struct RealModel {
    const char* name;
    std::uint64_t bytes = 0;  // if we know them
};

void PrintTo(const RealModel& model, std::ostream* out) {
    *out << model.name;
}

class RealModels : public PublishedConfigs, public testing::WithParamInterface<RealModel> {};

TEST_P(RealModels, PassInspectAndPlanAtFullSize) {
    const StandIn model(read_text_file(file(GetParam().name)));
    expect_inspected(model, GetParam().bytes);
    expect_planned(model);
}

INSTANTIATE_TEST_SUITE_P(
    Families, RealModels,
    testing::Values(RealModel{"zai-org--GLM-5.3-Flash", kGlm53FlashBytes},
                    RealModel{"nvidia--GLM-5.3-Flash-NVFP4"},
                    RealModel{"Qwen--Qwen3.5-27B", kQwen27bBytes},
                    RealModel{"Qwen--Qwen3.5-35B-A3B"}, RealModel{"Qwen--Qwen3.5-397B-A17B"},
                    RealModel{"nvidia--Qwen3.6-35B-A3B-NVFP4"},
                    RealModel{"Qwen--Qwen3.8-2.4T-A95B", 4'892'365'451'008},
                    RealModel{"Qwen--Qwen3.8-2.4T-A95B-FP8"},
                    RealModel{"deepseek-ai--DeepSeek-V4-Flash", kDeepseekV4FlashBytes},
                    RealModel{"deepseek-ai--DeepSeek-V4-Pro", 864'704'792'696},
                    RealModel{"openai--gpt-oss-20b", 13'761'264'768},
                    RealModel{"openai--gpt-oss-120b", kGptOss120bBytes},
                    RealModel{"moonshotai--Kimi-K2.5", kKimiBytes},
                    RealModel{"nvidia--Kimi-K2.6-NVFP4"},
                    RealModel{"nvidia--Kimi-K2.7-Code-NVFP4"}));

}  // namespace
}  // namespace halfbyte::plan
