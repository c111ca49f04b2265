#include "cli/local_model.h"

#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "base/log.h"
#include "base/system.h"
#include "checkpoint/hub.h"
#include "cli/tuning.h"
#include "engine/rank.h"
#include "model/load_weights.h"

namespace halfbyte {
namespace {

constexpr int kMaxThreads = 4096;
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

GenerationConfig read_defaults(const std::filesystem::path& folder, const Tokenizer& tokenizer) {
    GenerationConfig defaults = read_generation_config(folder);

    // Some chat models name their end of turn only in the tokenizer's config.
    const std::optional<TokenId> end = tokenizer.eos_token();
    if (end && std::ranges::count(defaults.stop_tokens, *end) == 0) {
        defaults.stop_tokens.push_back(*end);
    }
    return defaults;
}

void log_sizes(const Rank& rank, const ModelConfig& config, const SizingOptions& asked) {
    const MemoryBudget& budget = rank.budget();
    const Capacity capacity = rank.capacity();

    log_info("Memory: {} free; weights {}, scratch {}, KV cache {}",
             format_bytes(budget.free_at_start), format_bytes(budget.weights),
             format_bytes(budget.scratch), format_bytes(budget.cache));
    log_info("KV cache: {} tokens in {}, pages of {}; context length {}",
             capacity.pages * capacity.page_size, name_of(budget.cache_format), capacity.page_size,
             capacity.context_length);

    if (budget.cache_format != asked.cache_format && asked.cache_format != CacheFormat::bf16) {
        log_warning("This device keeps its cache in {}, not {}", name_of(budget.cache_format),
                    name_of(asked.cache_format));
    }
    if (!asked.context_length && capacity.context_length < config.max_positions) {
        log_info("The model allows a context of {}, but the cache holds no more than {}",
                 config.max_positions, capacity.context_length);
    }
    if (capacity.chunk_size < asked.chunk_size) {
        log_info("Prompts are read {} tokens at a time: chunks of {} would be no faster",
                 capacity.chunk_size, asked.chunk_size);
    }
}

std::unique_ptr<Rank> load_rank(const std::filesystem::path& folder, const ModelConfig& config,
                                const ModelOptions& options, int threads) {
    Checkpoint checkpoint(folder);
    for (const std::string& pattern : checkpoint.dead_exclude_patterns()) {
        log_warning("config.json excludes \"{}\" from quantization, which matches no tensor",
                    pattern);
    }

    std::unique_ptr<Backend> backend = make_backend(options, threads);
    log_info("Model: {}, {} layers, {} of weights in {}", config.model_type, config.layers.size(),
             format_bytes(checkpoint.total_bytes()), folder.string());
    log_info("Device: {}", backend->describe());
    quantize_at_load(checkpoint, config, options.quantization);

    SizingOptions sizing = options.sizing;
    sizing.speculation = choose_speculation(options.speculation, has_mtp_layer(config, checkpoint));
    use_tuning_table(options, config, checkpoint, sizing.speculation, *backend);
    auto rank = std::make_unique<Rank>(config, checkpoint, std::move(backend), sizing);
    log_sizes(*rank, config, options.sizing);
    return rank;
}

}  // namespace

Flag model_path_flag(std::string& path) {
    return text_flag("--model-path,--model", "FOLDER|ID", path,
                     "A checkpoint's folder, or its id on the Hugging Face hub");
}

Flag chat_template_flag(std::string& file) {
    return text_flag("--chat-template", "FILE", file,
                     "A Jinja template to use instead of the model's");
}

Flag all_rows_flag(ModelOptions& options) {
    return switch_flag("--compute-all-rows", options.sizing.skip_unneeded_rows, false,
                       "For benchmarks: run all of the last layer for tokens that need no logits");
}

Flags device_flags(ModelOptions& options) {
    return {
        choice_flag("--device", options.device,
                    {{"auto", Device::cpu}, {"cpu", Device::cpu}, {"reference", Device::reference}},
                    "reference is plain float32, and slow"),
        number_flag("--threads", options.threads, {1, kMaxThreads},
                    "Default: the physical cores that this process may use"),
        text_flag(
            "--cpu-kernels", "NAME", options.kernels,
            "avx512-bf16, avx512-vnni, avx2 or sse2; on Arm, neon-i8mm, neon-dotprod or neon"),
        choice_flag("--quantization", options.quantization.format,
                    {{"none", std::nullopt},
                     {"mxfp4", WeightFormat::mxfp4},
                     {"fp8", WeightFormat::fp8},
                     {"modelopt_fp4", WeightFormat::nvfp4}},
                    "mxfp4 quantizes the experts at load; the others must be stored so"),
        choice_flag(
            "--dense-quantization", options.quantization.dense,
            {{"none", std::nullopt}, {"int8", WeightFormat::int8}, {"mxfp4", WeightFormat::mxfp4}},
            "Quantize at load the matrices that are left in BF16"),
        choice_flag("--activation-dtype", options.activations,
                    {{"auto", ActivationFormat::wide}, {"fp4", ActivationFormat::fp4}},
                    "fp4 models GPU engines' rounding, with --device reference"),
        choice_flag("--kv-cache-dtype", options.sizing.cache_format,
                    {{"auto", CacheFormat::bf16},
                     {"bf16", CacheFormat::bf16},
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
                    "Size of the KV cache. Default: up to half of the free memory"),
        chunk_size_flag(sizing.chunk_size),
        number_flag("--page-size", sizing.page_size, {1, kMaxPageSize}, "Tokens in a cache page"),
        switch_flag("--disable-radix-cache", options.engine.prefix_cache, false,
                    "Do not reuse the KV of earlier prompts"),
        all_rows_flag(options),
        tuning_table_flag(options),
    };
    Flags flags = device_flags(options);
    flags.insert(flags.end(), cache.begin(), cache.end());
    std::ranges::move(speculation_flags(options.speculation), std::back_inserter(flags));
    return flags;
}

std::unique_ptr<Backend> make_backend(const ModelOptions& options, int threads) {
    if (options.device == Device::reference) {
        return make_reference_backend(options.activations);
    }
    if (options.activations == ActivationFormat::fp4) {
        fail("--activation-dtype fp4 needs --device reference");
    }
    return make_cpu_backend(find_kernels(options.kernels), threads);
}

LocalModel::LocalModel(const ModelOptions& options)
    : folder_(resolve_model(options.model_path)),
      config_(read_model_config(folder_ / "config.json")),
      tokenizer_(folder_),
      chat_template_(load_chat_template(folder_, options.chat_template)),
      defaults_(read_defaults(folder_, tokenizer_)),
      threads_(options.threads.value_or(available_cores())),
      engine_(load_rank(folder_, config_, options, threads_), options.engine) {}

ServedModel LocalModel::served(std::string name) {
    return {std::move(name), engine_, tokenizer_, chat_template_ ? &*chat_template_ : nullptr,
            defaults_};
}

std::optional<ChatTemplate> load_chat_template(const std::filesystem::path& folder,
                                               const std::string& file) {
    return file.empty() ? ChatTemplate::load(folder) : ChatTemplate::load(folder, file);
}

}  // namespace halfbyte
