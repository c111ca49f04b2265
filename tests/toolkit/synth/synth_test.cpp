#include "toolkit/synth/synth.h"

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "base/files.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/generation_config.h"
#include "model/weight_table.h"
#include "support/errors.h"
#include "support/file_size_limit.h"
#include "support/temp_folder.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

SynthOptions tiny() {
    return {.experts = 4,
            .vocab_size = 1001,
            .widths = {.hidden = 288,
                       .dense = 160,
                       .expert = 64,
                       .experts_per_token = 2,
                       .heads = 3,
                       .q_rank = 96,
                       .kv_rank = 64,
                       .plain = 32,
                       .rope = 32,
                       .value = 64,
                       .index_heads = 4,
                       .index_head = 64,
                       .index_top_k = 16}};
}

struct Written : TempFolder {
    explicit Written(const SynthOptions& options)
        : bytes(write_synthetic_checkpoint(options, path())),
          config(read_model_config(path() / "config.json")),
          checkpoint(path()) {}

    WeightFormat format(const std::string& module) const {
        return checkpoint.matrix_layout(module).shape.format;
    }

    std::vector<float> values(const std::string& module) const {
        const MatrixShape shape = checkpoint.matrix_layout(module).shape;
        const MatrixBand band = checkpoint.matrix(module, shape.rows, shape.columns).read_all();
        std::vector<float> all(static_cast<std::size_t>(shape.rows) * shape.columns);
        for (int row = 0; row < shape.rows; ++row) {
            band.decode_row(row, std::span(all).subspan(row * shape.columns, shape.columns));
        }
        return all;
    }

    std::uint64_t bytes;
    ModelConfig config;
    Checkpoint checkpoint;
};

TEST(Synth, WritesTheChosenShapeAndEveryWeightOfIt) {
    SynthOptions options = tiny();
    options.dense_layers = 2;
    options.moe_layers = 1;
    options.mtp = true;
    const Written model(options);

    ASSERT_EQ(model.config.layers.size(), 3);
    EXPECT_FALSE(model.config.layers[1].has_experts);
    EXPECT_TRUE(model.config.layers[2].has_experts);
    EXPECT_TRUE(model.config.layers[2].has_indexer);
    EXPECT_EQ(model.config.moe->experts, 4);
    EXPECT_EQ(model.config.vocab_size, 1001);
    EXPECT_EQ(model.config.mtp_layers, 1);
    EXPECT_EQ(model.bytes, fs::file_size(model / "model.safetensors"));

    std::uint64_t used = 0;
    for (const WeightSpec& spec : weight_table(model.config)) {
        used += spec.columns == 0
                    ? find_array(model.checkpoint, spec).bytes
                    : model.checkpoint.matrix_layout(spec.name, spec.rows, spec.columns).bytes();
    }
    EXPECT_EQ(used, model.checkpoint.total_bytes());
}

TEST(Synth, AllowsOnlyDenseLayersOrFewerExpertsThanATokenUses) {
    SynthOptions options = tiny();
    options.experts = 1;
    options.dense_layers = 0;
    EXPECT_EQ(Written(options).config.moe->top_k, 1);

    options.dense_layers = 1;
    options.moe_layers = 0;
    EXPECT_FALSE(Written(options).config.moe);
}

TEST(Synth, StoresEachPartInItsFormatAndExcludesTheUnquantized) {
    for (const WeightFormat attention : {WeightFormat::mxfp4, WeightFormat::bf16}) {
        SynthOptions options = tiny();
        options.attention_format = attention;
        options.mtp = true;
        const Written model(options);

        const std::pair<std::string, WeightFormat> expected[] = {
            {"model.layers.0.self_attn.kv_b_proj", attention},
            {"model.layers.1.self_attn.indexer.wq_b", attention},
            {"model.layers.0.mlp.up_proj", WeightFormat::mxfp4},
            {"model.layers.2.mlp.experts.3.down_proj", WeightFormat::mxfp4},
            {"model.layers.2.mlp.shared_experts.up_proj", WeightFormat::mxfp4},
            {"lm_head", WeightFormat::mxfp4},
            {"model.layers.1.mlp.gate", WeightFormat::bf16},
            {"model.layers.3.mlp.experts.0.up_proj", WeightFormat::bf16},
            {"model.layers.3.eh_proj", WeightFormat::bf16},
        };
        const std::string config = read_text_file(model / "config.json");
        for (const auto& [module, format] : expected) {
            EXPECT_EQ(model.format(module), format) << module;
            EXPECT_EQ(config.find('"' + module + '"') != std::string::npos,
                      format == WeightFormat::bf16)
                << module;
        }
        EXPECT_TRUE(model.checkpoint.dead_exclude_patterns().empty());
    }
}

TEST(Synth, ScalesWeightsToKeepActivationsNearOne) {
    const Written model(tiny());
    const std::pair<const char*, double> expected[] = {
        {"model.embed_tokens", 1},
        {"lm_head", 1 / std::sqrt(288)},
        {"model.layers.0.self_attn.q_b_proj", 1 / std::sqrt(96)},
        {"model.layers.0.self_attn.o_proj", 0.3 / std::sqrt(192)},
        {"model.layers.0.mlp.down_proj", 0.5 / std::sqrt(160)},
    };
    for (const auto& [module, deviation] : expected) {
        const std::vector<float> values = model.values(module);
        double mean = 0;
        double variance = 0;
        for (const double value : values) {
            mean += value / values.size();
            variance += value * value / values.size();
        }
        EXPECT_NEAR(mean / deviation, 0, 0.05) << module;
        EXPECT_NEAR(std::sqrt(variance) / deviation, 1, 0.05) << module;
    }
    EXPECT_EQ(model.checkpoint.vector("model.norm.weight", 288), std::vector(288, 1.0F));
    EXPECT_EQ(model.checkpoint.vector("model.layers.1.mlp.gate.e_score_correction_bias", 4),
              std::vector(4, 0.0F));
}

TEST(Synth, RepeatsNoStretchOfATensorAndNoExpert) {
    const Written model(tiny());
    // The embedding is long enough to be drawn in several pieces.
    const std::vector<float> values = model.values("model.embed_tokens");
    std::set<std::vector<float>> stretches;
    for (auto first = values.begin(); first != values.end(); first += 8) {
        stretches.emplace(first, first + 8);
    }
    EXPECT_EQ(stretches.size(), values.size() / 8);
    EXPECT_NE(model.values("model.layers.1.mlp.experts.0.up_proj"),
              model.values("model.layers.1.mlp.experts.1.up_proj"));
}

TEST(Synth, AWeightDependsOnTheSeedButNotOnShardsOrOtherWeights) {
    SynthOptions options = tiny();
    const Written plain(options);
    options.mtp = true;
    options.attention_format = WeightFormat::bf16;
    options.max_shard_bytes = 500'000;
    const Written sharded(options);
    options.seed = 1;
    const Written reseeded(options);

    EXPECT_GT(sharded.checkpoint.file_count(), 2);
    for (const char* module : {"lm_head", "model.layers.2.mlp.gate"}) {
        EXPECT_EQ(plain.values(module), sharded.values(module));
        EXPECT_NE(plain.values(module), reseeded.values(module));
    }
}

TEST(Synth, GivesEveryIdATokenOfItsOwn) {
    const Written model(tiny());
    const Tokenizer tokenizer(model.path());
    std::set<std::string_view> tokens;
    for (TokenId id = 0; id < 1001; ++id) {
        tokens.insert(tokenizer.bytes_of(id));
    }
    EXPECT_EQ(tokens.size(), 1001);
    EXPECT_FALSE(tokens.contains(""));

    const std::string text = "<|user|>A \"naïve\" \\ 你好\n ab";
    const std::vector<TokenId> ids = tokenizer.encode(text, true);
    EXPECT_EQ(tokenizer.decode(ids, false), text);
    EXPECT_EQ(tokenizer.bytes_of(ids.back()), " ab");

    const std::vector<TokenId> stops = read_generation_config(model.path()).stop_tokens;
    EXPECT_EQ(tokenizer.decode(stops, false), "<|endoftext|><|user|><|observation|>");
    EXPECT_EQ(tokenizer.eos_token(), stops.front());
}

TEST(Synth, RefusesBadOptionsAndLeavesNothing) {
    const TempFolder parent;
    const auto writing = [&](const auto& change) {
        return [&parent, change] {
            SynthOptions options = tiny();
            change(options);
            write_synthetic_checkpoint(options, parent / "out");
        };
    };
    EXPECT_TRUE(fails_with(writing([](auto& o) { o.dense_layers = -1; }), {"dense layers", "-1"}));
    EXPECT_TRUE(fails_with(writing([](auto& o) { o.dense_layers = o.moe_layers = 0; }),
                           {"layers together", "not 0"}));
    EXPECT_TRUE(fails_with(writing([](auto& o) { o.experts = 0; }), {"experts"}));
    EXPECT_TRUE(fails_with(writing([](auto& o) { o.vocab_size = 256; }), {"vocabulary", "273"}));
    EXPECT_TRUE(fails_with(writing([](auto& o) { o.attention_format = WeightFormat::fp8; }),
                           {"MXFP4 or BF16"}));
    EXPECT_TRUE(fails_with(writing([](auto& o) { o.widths.hidden = 100; }), {"hidden_size", "32"}));
    EXPECT_TRUE(fs::is_empty(parent.path()));
}

TEST(Synth, OverwritesNothing) {
    const TempFolder folder;
    const fs::path file = folder.write("config.json", "mine");
    EXPECT_TRUE(fails_with([&] { write_synthetic_checkpoint(tiny(), folder.path()); },
                           {folder.path().string(), "is not empty"}));
    EXPECT_TRUE(fails_with([&] { write_synthetic_checkpoint(tiny(), file); }, {"is a file"}));
    EXPECT_EQ(read_text_file(file), "mine");
}

TEST(Synth, AFailedWriteLeavesTheFolderEmpty) {
    const TempFolder folder;
    const auto write = [&] {
        const FileSizeLimit limit(200'000);
        write_synthetic_checkpoint(tiny(), folder.path());
    };
    EXPECT_TRUE(fails_with(write, {"model.safetensors", "cannot be written"}));
    EXPECT_TRUE(fs::is_empty(folder.path()));
}

}  // namespace
}  // namespace halfbyte
