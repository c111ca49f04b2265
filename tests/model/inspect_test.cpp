#include "model/inspect.h"

#include <gmock/gmock.h>

#include "base/files.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::filesystem::path kModels = "tests/fixtures/models";

WeightGroup group_of(const Inspection& report, WeightRole role, bool mtp) {
    const auto found = std::ranges::find_if(report.groups, [&](const WeightGroup& group) {
        return group.role == role && group.mtp == mtp;
    });
    return found == report.groups.end() ? WeightGroup{} : *found;
}

void edit(const TempFolder& folder, const std::string& file, const std::string& from,
          const std::string& to) {
    std::string text = read_text_file(folder / file);
    folder.write(file, text.replace(text.find(from), from.size(), to));
}

TEST(Inspect, AccountsForEveryByteOfEveryFixture) {
    for (const auto& entry : std::filesystem::directory_iterator(kModels)) {
        if (!entry.is_directory()) {
            continue;
        }
        SCOPED_TRACE(entry.path());
        const Inspection report = inspect_model(entry.path());
        std::uint64_t bytes = 0;
        for (const WeightGroup& group : report.groups) {
            bytes += group.bytes;
        }
        EXPECT_THAT(report.problems, IsEmpty());
        EXPECT_EQ(bytes == report.bytes, report.unused_tensors.empty());
        EXPECT_THAT(report.unused_tensors, Each(HasSubstr("model.layers.")));
    }
}

TEST(Inspect, TellsTheFormatsOfTheModelAndOfItsMtpLayerApart) {
    const Inspection report = inspect_model(kModels / "glm-quark-mxfp4");
    const WeightGroup experts = group_of(report, WeightRole::routed_expert, false);

    EXPECT_EQ(experts.format, "MXFP4");
    EXPECT_EQ(experts.bytes, experts.parameters / 32 * 17);
    EXPECT_EQ(group_of(report, WeightRole::routed_expert, true).format, "MXFP4");
    EXPECT_EQ(group_of(report, WeightRole::shared_expert, true).format, "BF16");
}

TEST(Inspect, ATokenReadsAllOfADenseModelWithTiedEmbeddings) {
    const Inspection report = inspect_model(kModels / "llama");
    EXPECT_EQ(report.bytes_read_per_token, report.bytes);
}

TEST(Inspect, ATokenReadsOnlyItsExpertsAndOneEmbedding) {
    const Inspection report = inspect_model(kModels / "qwen3-moe");
    const ModelConfig config = read_model_config(kModels / "qwen3-moe/config.json");
    const MoeConfig moe = config.moe.value_or(MoeConfig{.experts = 1});
    const std::uint64_t expert =
        group_of(report, WeightRole::routed_expert, false).bytes / moe.experts;
    const std::uint64_t embedding =
        group_of(report, WeightRole::embedding, false).bytes / config.vocab_size;

    EXPECT_EQ(report.bytes - report.bytes_read_per_token,
              (moe.experts - moe.top_k) * expert + (config.vocab_size - 1) * embedding);
}

TEST(Inspect, NamesACutShardAndNotEveryTensorInIt) {
    const TempFolder folder(kModels / "glm-mixed");
    std::filesystem::resize_file(folder / "model-00002-of-00003.safetensors", 100'000);

    const Inspection report = inspect_model(folder.path());
    EXPECT_THAT(report.problems, ElementsAre(HasSubstr("model-00002-of-00003.safetensors")));
    EXPECT_FALSE(report.groups.empty());
}

TEST(Inspect, NamesWhatAnMtpLayerLacksUnlessItIsDropped) {
    const TempFolder folder(kModels / "glm-bf16");
    const auto rename = [&](const std::string& from, const std::string& to) {
        std::string bytes = read_file(folder / "model.safetensors");
        folder.write("model.safetensors", bytes.replace(bytes.find(from), from.size(), to));
    };

    rename(".hnorm.", ".xnorm.");
    EXPECT_THAT(inspect_model(folder.path()).problems, ElementsAre(HasSubstr("hnorm")));

    rename(".enorm.", ".ynorm.");
    EXPECT_THAT(inspect_model(folder.path()).problems, IsEmpty());
}

TEST(Inspect, ListsEveryTensorThatTheConfigContradicts) {
    const TempFolder folder(kModels / "glm-bf16");
    edit(folder, "config.json", "\"vocab_size\": ", "\"vocab_size\": 1");

    EXPECT_THAT(inspect_model(folder.path()).problems,
                AllOf(Contains(HasSubstr("embed_tokens")), Contains(HasSubstr("lm_head"))));
}

}  // namespace
}  // namespace halfbyte
