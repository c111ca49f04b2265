#include "cli/flags/model_flags.h"

#include <algorithm>

#include "runtime/loading/option_names.h"

namespace halfbyte {
namespace {

constexpr int kMaxPageSize = 64;

Flag chunk_size_flag(int& size) {
    Flag flag = number_flag("--chunked-prefill-size", size, {},
                            "Prompt tokens read in one step; -1 for the most");
    flag.set = [&size, set = flag.set](const std::string& text) {
        if (text == "-1") {
            size = kMaxChunkSize;
        } else {
            set(text);
        }
    };
    return flag;
}

}  // namespace

Flag model_path_flag(std::string& path) {
    return text_flag("--model-path,--model", "FOLDER|ID", path,
                     "A checkpoint's folder, or its id on the Hugging Face hub");
}

Flag revision_flag(std::string& revision) {
    return text_flag("--revision", "NAME", revision, "Of a hub id: a branch, a tag or a commit");
}

Flag chat_template_flag(std::string& file) {
    return text_flag("--chat-template", "FILE", file,
                     "A Jinja template to use instead of the model's");
}

Flag all_rows_flag(ModelOptions& options) {
    return switch_flag("--compute-all-rows", options.sizing.skip_unneeded_rows, false,
                       "For benchmarks: run all of the last layer for tokens that need no logits");
}

Flag tuning_table_flag(ModelOptions& options) {
    return text_flag("--tuning-table", "FILE|auto|none", options.tuning_table,
                     "auto is this device's, under ~/.cache/halfbyte");
}

Flag device_flag(ModelOptions& options) {
    return choice_flag("--device", options.device, device_names(),
                       "auto is a GPU if there is one. The last four are for checking, and slow");
}

Flags device_flags(ModelOptions& options) {
    return {
        device_flag(options),
        number_flag("--base-gpu-id", options.first_gpu, {0, 4095},
                    "The first rank's GPU, among the visible ones. The others follow it"),
        number_flag("--threads", options.threads, {1, kMaxRankThreads},
                    "Of each rank. Default: its share of the physical cores"),
        text_flag(
            "--cpu-kernels", "NAME", options.kernels,
            "avx512-bf16, avx512-vnni, avx2 or sse2; on Arm, neon-i8mm, neon-dotprod or neon"),
        choice_flag("--quantization", options.quantization.format,
                    {{"none", std::nullopt},
                     {"mxfp4", WeightFormat::mxfp4},
                     {"fp8", WeightFormat::fp8},
                     {"modelopt_fp4", WeightFormat::nvfp4},
                     {"quark", std::nullopt}},
                    "mxfp4 quantizes the experts at load; fp8 and modelopt_fp4 must be stored so"),
        choice_flag(
            "--dense-quantization", options.quantization.dense,
            {{"none", std::nullopt}, {"int8", WeightFormat::int8}, {"mxfp4", WeightFormat::mxfp4}},
            "Quantize at load the matrices that are left in BF16"),
        choice_flag("--activation-dtype", options.activations, activation_names(),
                    "Into MXFP4 weights, on a GPU. --device reference models fp8 and fp4"),
        choice_flag("--kv-cache-dtype", options.sizing.cache_format,
                    {{"auto", CacheFormat::bf16},
                     {"bf16", CacheFormat::bf16},
                     {"bfloat16", CacheFormat::bf16},
                     {"fp8_e4m3", CacheFormat::fp8_e4m3}},
                    "auto is bf16"),
    };
}

Flags engine_flags(ModelOptions& options) {
    SizingOptions& sizing = options.sizing;
    const Flags cache = {
        number_flag("--context-length", sizing.context_length, {},
                    "Default: the smaller of the model's and the cache's"),
        number_flag("--max-total-tokens", sizing.max_total_tokens, {},
                    "Size of the KV cache. Default: as --mem-fraction-static allows, or on the CPU "
                    "up to half of the free memory"),
        number_flag(
            "--mem-fraction-static", options.gpu_memory_fraction, {0.01, 1},
            "The share of a GPU's free memory for the weights, scratch and KV cache. Default: 0.9"),
        switch_flag("--disable-overlap-schedule", options.gpu_plans_ahead, false,
                    "On a GPU, plan each step only when the last has ended, as on the CPU"),
        switch_flag("--enable-hierarchical-cache", sizing.host_cache.enabled, true,
                    "Keep the pages that a GPU evicts in host memory"),
        number_flag("--hicache-ratio", sizing.host_cache.ratio, {0.01, 1000},
                    "Its size, over that of the GPU's cache"),
        number_flag("--hicache-size", sizing.host_cache.gigabytes, {0, 1e6},
                    "Or else in GB for each rank; 0 goes by the ratio"),
        chunk_size_flag(sizing.chunk_size),
        number_flag("--page-size", sizing.page_size, {1, kMaxPageSize}, "Tokens in a cache page"),
        number_flag("--max-resume-points", sizing.resume_points, {0, 1 << 20},
                    "For a model with windows or recurrent states: how many places in cached "
                    "prompts keep those. Default: as memory allows"),
        switch_flag("--disable-radix-cache", options.engine.prefix_cache, false,
                    "Do not reuse the KV of earlier prompts"),
        all_rows_flag(options),
        tuning_table_flag(options),
    };
    Flags flags = device_flags(options);
    flags.insert(flags.end(), cache.begin(), cache.end());
    std::ranges::move(speculation_flags(options.speculation), std::back_inserter(flags));
    std::ranges::move(rank_flags(options.ranks), std::back_inserter(flags));
    return flags;
}

}  // namespace halfbyte
