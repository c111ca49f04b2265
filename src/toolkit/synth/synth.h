#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "base/stored_matrix.h"
#include "checkpoint/safetensors_writer.h"

namespace halfbyte {

/// The defaults are GLM-5.2's.
struct SynthWidths {
    int hidden = 6144;
    int dense = 12288;
    int expert = 2048;
    int experts_per_token = 8;  // or all of them, if there are fewer
    int heads = 64;
    int q_rank = 2048;
    int kv_rank = 512;
    int plain = 192;
    int rope = 64;
    int value = 256;
    int index_heads = 32;
    int index_head = 128;
    int index_top_k = 2048;
};

/// Small enough for an emulated chip. They divide among two ranks.
inline constexpr SynthWidths kSmallSynthWidths = {
    .hidden = 128,
    .dense = 256,
    .expert = 128,
    .experts_per_token = 2,
    .heads = 4,
    .q_rank = 96,
    .kv_rank = 64,
    .plain = 32,
    .rope = 32,
    .value = 64,
    .index_heads = 8,
    .index_head = 64,
    .index_top_k = 32,
};

/// The defaults are the slice that the benchmarks run on.
struct SynthOptions {
    // Room for all of GLM-5.2 and more, while the list of tensors still fits in little memory.
    static constexpr int kMaxLayers = 128;
    static constexpr int kMaxExperts = 512;
    static constexpr int kMaxVocabSize = 1 << 20;
    static constexpr int kUsualSliceLayers = 4;  // so many hold each kind of layer of every preset

    int dense_layers = 1;
    int moe_layers = 2;
    int experts = 32;
    int vocab_size = 8192;
    WeightFormat attention_format = WeightFormat::mxfp4;  // or bf16; the indexer's too
    bool mtp = false;                                     // all in BF16, as AMD ships it
    std::uint64_t seed = 0;

    SynthWidths widths;

    /// A preset's name, or a config.json or its folder. The checkpoint is then a slice of that
    /// model, whose config counts instead of `moe_layers`, `attention_format` and `widths`.
    std::string like;
    std::optional<int> layers;  // of such a slice, with the dense ones

    std::uint64_t max_shard_bytes = SafetensorsWriter::kDefaultShardBytes;
    std::function<bool()> should_stop;  // if so, it fails
};

/// Writes a model with random weights into a new or empty folder, and returns the size of its
/// weight files. The same options give the same bytes. A failure leaves nothing behind, and what a
/// killed process leaves does not load.
std::uint64_t write_synthetic_checkpoint(const SynthOptions& options,
                                         const std::filesystem::path& out);

}  // namespace halfbyte
