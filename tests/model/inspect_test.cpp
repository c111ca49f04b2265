#include "model/inspect.h"

#include <gmock/gmock.h>

#include "base/files.h"
#include "checkpoint/safetensors_writer.h"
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

/// The fixture, with each `from` in its tensors' names replaced in turn.
struct Resaved : TempFolder {
    using Change = std::pair<std::string, std::string>;

    Resaved(const std::string& fixture, const std::vector<Change>& changes) {
        std::filesystem::copy(kModels / fixture / "config.json", path());
        const std::vector<StoredTensor> tensors = read_shards(kModels / fixture).tensors;
        std::vector<TensorInfo> infos(tensors.begin(), tensors.end());
        for (TensorInfo& info : infos) {
            std::string name = "^" + info.name;
            for (const auto& [from, to] : changes) {
                if (const std::size_t at = name.find(from); at != std::string::npos) {
                    name.replace(at, from.size(), to);
                }
            }
            info.name = name.substr(1);
        }

        SafetensorsWriter writer(path(), infos);
        for (const StoredTensor& tensor : tensors) {
            std::vector<std::uint8_t> bytes(tensor.bytes);
            tensor.read(0, bytes);
            writer.write(bytes);
        }
        writer.finish();
    }
};

void expect_all_used(const std::filesystem::path& folder) {
    const Inspection report = inspect_model(folder);
    EXPECT_THAT(report.problems, IsEmpty());
    EXPECT_THAT(report.unused_tensors, IsEmpty());
    EXPECT_THAT(report.dead_exclude_patterns, IsEmpty());
}

TEST(Inspect, SetsAnImageTowerAsideButListsAStrayTensor) {
    for (const char* name : {"glm5-next", "qwen3-5", "kimi-k25"}) {
        EXPECT_GT(inspect_model(kModels / name).image_tower_bytes, 0) << name;
        expect_all_used(kModels / name);
    }
    const Resaved stray("kimi-k25", {{"mm_projector.", "audio_tower."}});
    EXPECT_THAT(inspect_model(stray.path()).unused_tensors,
                ElementsAre("audio_tower.pre_norm.weight"));
}

TEST(Inspect, KnowsTheNamesThatTransformersSavesTensorsUnder) {
    expect_all_used(Resaved("deepseek-v4", {{"^", "^model."},
                                            {"model.head.", "head."},
                                            {"model.embed.", "model.embed_tokens."},
                                            {"model.hc_head_", "model.hc_head.hc_"},
                                            {".kv_norm.", ".norm."}})
                        .path());
    expect_all_used(Resaved("kimi-k25", {{"model.layers.", "model.blocks."}}).path());
    expect_all_used(Resaved("kimi-k25", {{"language_model.model.", "model.language_model."},
                                         {"language_model.lm_head", "lm_head"}})
                        .path());
    expect_all_used(Resaved("qwen3-5", {{"model.language_model.", "model."}}).path());
    expect_all_used(Resaved("qwen3-5-moe-wide", {{"^model.", "^model.language_model."}}).path());

    const Resaved text_only("glm5-next", {{"model.language_model.", "model."}});
    edit(text_only, "config.json", R"("glm5_next")", R"("glm5_next_text")");
    expect_all_used(text_only.path());
}

TEST(Inspect, RefusesATensorThatIsStoredUnderTwoNames) {
    const Resaved twice("deepseek-v4", {{"^norm.weight", "^model.embed_tokens.weight"}});
    EXPECT_THAT(inspect_model(twice.path()).problems,
                Contains(HasSubstr("embed.weight is stored twice")));
}

TEST(Inspect, DescribesWindowsAndSharedSelections) {
    ModelConfig config = {.heads = 8,
                          .grouped_query = {{.kv_heads = 2, .sinks = true}},
                          .layers = {{.window = 16}, {}, {.window = 16}}};
    EXPECT_THAT(describe_attention(config),
                ElementsAre("2 layers: grouped-query, 8 heads over 2, sinks, a window of 16",
                            "1 layer: grouped-query, 8 heads over 2, sinks"));

    config.indexer = {.top_k = 32};
    config.layers = {{.attention = AttentionKind::latent, .has_indexer = true},
                     {AttentionKind::latent}};
    EXPECT_THAT(describe_attention(config),
                ElementsAre("1 layer: latent, 8 heads, an indexer that picks 32 keys",
                            "1 layer: latent, 8 heads, the keys that an earlier layer picked"));
}

TEST(Inspect, AccountsForEveryByteOfEveryFixture) {
    for (const auto& entry : std::filesystem::directory_iterator(kModels)) {
        if (!entry.is_directory()) {
            continue;
        }
        SCOPED_TRACE(entry.path());
        const Inspection report = inspect_model(entry.path());
        std::uint64_t bytes = report.image_tower_bytes;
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
