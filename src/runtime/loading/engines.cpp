#include "runtime/loading/engines.h"

#include <utility>

#include "base/files.h"
#include "base/format_bytes.h"
#include "base/log.h"
#include "base/system.h"
#include "model/load_weights.h"
#include "runtime/loading/devices.h"
#include "runtime/loading/tuning.h"

namespace halfbyte {
namespace {

/// Of the config, every tensor's header and a sample of the values, which tells fine-tunes apart.
std::string fingerprint(const std::filesystem::path& folder, const Checkpoint& checkpoint) {
    constexpr std::size_t kSampledTensors = 512;
    constexpr std::uint64_t kSampleBytes = 1024;

    std::string text = read_file(folder / "config.json");
    const std::vector<StoredTensor>& tensors = checkpoint.tensors();
    const std::size_t stride = tensors.size() / kSampledTensors | 1;
    for (std::size_t index = 0; index < tensors.size(); ++index) {
        const StoredTensor& tensor = tensors[index];
        text += tensor.name + tensor.dtype + format_shape(tensor.shape);
        if (index % stride == 0) {
            std::vector<std::uint8_t> sample(std::min(kSampleBytes, tensor.bytes));
            tensor.read((tensor.bytes - sample.size()) / 2, sample);
            text.append(sample.begin(), sample.end());
        }
    }
    return fmt::format("{:016x}", std::hash<std::string>{}(text));
}

LocalWorkers::Settings settings_of(const ModelOptions& options, const SizingOptions& sizing) {
    const auto number = [](std::optional<int> value) {
        return value ? std::to_string(*value) : "the default";
    };
    const auto format = [](std::optional<WeightFormat> value) {
        return std::string(value ? name_of(*value) : "none");
    };
    const Speculation& speculation = sizing.speculation;
    return {
        // The version sorts first, since another release might compare other things.
        {"--version", HALFBYTE_VERSION},
        {"their layout", options.ranks.chosen().name()},
        {"their device or its kernels", make_backend(options, 1)->describe()},
        {"their --quantization", format(options.quantization.format)},
        {"their --dense-quantization", format(options.quantization.dense)},
        {"their --kv-cache-dtype", std::string(name_of(sizing.cache_format))},
        {"their --chunked-prefill-size", number(sizing.chunk_size)},
        {"their --max-running-requests",
         number(sizing.may_run_fewer ? std::nullopt : std::optional(sizing.max_running))},
        {"their hierarchical cache",
         sizing.host_cache.enabled ? fmt::format("a ratio of {} or {} GB", sizing.host_cache.ratio,
                                                 sizing.host_cache.gigabytes)
                                   : "none"},
        {"their --max-resume-points", number(sizing.resume_points)},
        {"their --page-size", number(sizing.page_size)},
        {"their --max-total-tokens", number(sizing.max_total_tokens)},
        {"their --context-length", number(sizing.context_length)},
        {"their --compute-all-rows", sizing.skip_unneeded_rows ? "off" : "on"},
        {"their --disable-overlap-schedule", sizing.plan_ahead ? "off" : "on"},
        {"their --disable-radix-cache", options.engine.prefix_cache ? "off" : "on"},
        {"their --speculative-algorithm",
         std::array{"none", "EAGLE", "NGRAM"}[static_cast<int>(speculation.method)]},
        {"their --speculative-num-steps",
         speculation.automatic ? "auto" : number(speculation.depth)},
    };
}

constexpr double kGpuMemoryFraction = 0.9;

void drop_gpu_flags(const ModelOptions& options, SizingOptions& sizing) {
    if (options.gpu_memory_fraction) {
        log_info(
            "--mem-fraction-static has no effect on the CPU; --max-total-tokens sizes its cache");
    }
    if (options.first_gpu > 0) {
        log_info("--base-gpu-id has no effect on the CPU");
    }
    if (std::exchange(sizing.host_cache.enabled, false)) {
        log_info(
            "--enable-hierarchical-cache has no effect on the CPU, whose cache is in host memory");
    }
}

std::unique_ptr<ControlPlane> make_control_plane(const LayoutOptions& options) {
    const auto timeout = std::chrono::round<std::chrono::milliseconds>(
        std::chrono::duration<double>(options.rank_timeout));
    if (!options.launch()) {
        return std::make_unique<ControlPlane>(options.chosen().ranks(), timeout);
    }
    return std::make_unique<ControlPlane>(join_launch(), timeout);
}

void log_sizes(const RankMemory& budget, const Capacity& capacity, const ModelConfig& config,
               const ModelOptions& options) {
    const SizingOptions& asked = options.sizing;
    const Layout layout = options.ranks.chosen();

    log_info("Memory: {} free; weights {}, scratch {}, KV cache {}",
             format_bytes(budget.free_at_start), format_bytes(budget.weights),
             format_bytes(budget.scratch), format_bytes(budget.cache));
    log_info("KV cache: {} tokens in {}{}, pages of {}; context length {}",
             capacity.pages * capacity.page_size, name_of(budget.cache_format),
             layout.dp > 1 ? " for each DP rank" : "", capacity.page_size, capacity.context_length);

    if (!capacity.groups.empty()) {
        log_info(
            "Windows and states: for {} running requests, and {} resume points of cached prefixes",
            capacity.max_running, capacity.groups.resume_points);
    }
    if (!capacity.groups.empty() && options.engine.prefix_cache &&
        capacity.groups.resume_points < capacity.max_running) {
        log_warning(
            "With fewer resume points than requests, many cached prompts cannot be reused; "
            "lower --max-running-requests or raise --max-resume-points");
    }
    if (capacity.host_pages > 0) {
        log_info("Hierarchical cache: {} tokens in host memory",
                 std::int64_t{capacity.host_pages} * capacity.page_size);
    }
    if (budget.cache_format != asked.cache_format && asked.cache_format != CacheFormat::bf16) {
        log_warning("This device keeps its cache in {}, not {}", name_of(budget.cache_format),
                    name_of(asked.cache_format));
    }
    if (!asked.context_length && capacity.context_length < config.max_positions) {
        log_info("The model allows a context of {}, but the cache holds no more than {}",
                 config.max_positions, capacity.context_length);
    }
    if (layout.dp_attention) {
        log_info("Each attention group runs up to {} requests, and reads {} prompt tokens a step",
                 capacity.max_running, capacity.chunk_size);
    } else if (capacity.chunk_size < asked.chunk_size) {
        log_info("Prompts are read {} tokens at a time: chunks of {} would be no faster",
                 capacity.chunk_size, asked.chunk_size);
    }
}

}  // namespace

LoadedEngines::LoadedEngines(const ModelOptions& options, const std::filesystem::path& folder,
                             const ModelConfig& config) {
    Checkpoint checkpoint(folder);
    if (const std::vector<std::string> dead = checkpoint.dead_exclude_patterns(); !dead.empty()) {
        log_warning("config.json excludes \"{}\" from quantization, which matches no tensor{}",
                    dead.front(),
                    dead.size() > 1 ? fmt::format(" (and {} more)", dead.size() - 1) : "");
    }
    log_info("Model: {}, {} layers, {} of weights in {}", config.model_type, config.layers.size(),
             format_bytes(checkpoint.total_bytes()), folder.string());
    if (config.has_image_tower) {
        log_info(
            "The image tower is skipped: this model is served for text, and images are refused");
    }
    quantize_at_load(checkpoint, config, options.quantization);

    const Layout layout = options.ranks.chosen();
    SizingOptions sizing = options.sizing;
    sizing.speculation = choose_speculation(options.speculation, has_mtp_layer(config, checkpoint));
    if (!options.engine.prefix_cache) {
        constexpr int kPointsForChoices = 4;  // which still share their prompt
        sizing.resume_points = sizing.resume_points.value_or(kPointsForChoices);
    }
    check_layout(config, layout, sizing.speculation.method == DraftMethod::mtp);

    const bool on_gpu = is_gpu(chosen_device(options));
    if (on_gpu) {
        sizing.memory_fraction = options.gpu_memory_fraction.value_or(kGpuMemoryFraction);
        sizing.plan_ahead = options.gpu_plans_ahead;
    } else {
        drop_gpu_flags(options, sizing);
    }

    ControlPlane* control_plane = nullptr;
    const auto load = [&](const WorkerInfo& worker) {
        RankPlace place = worker.place;
        std::unique_ptr<Backend> backend =
            on_gpu ? start_gpu_rank(options, worker.rank, control_plane, place)
                   : make_backend(options, options.threads.value_or(worker.cores));
        if (worker.nodes.empty()) {
            log_info("Device: {}", backend->describe());
        } else {
            log_info("Rank {} of {}: NUMA node {}{}; {}", worker.rank, layout.name(),
                     worker.nodes.front(),
                     worker.nodes.size() > 1 ? fmt::format(" to {}", worker.nodes.back()) : "",
                     backend->describe());
        }
        use_tuning_table(options, config, checkpoint, sizing.speculation, *backend,
                         worker.rank == 0);
        auto* const gpu = dynamic_cast<GpuBackend*>(backend.get());
        auto runner =
            std::make_unique<ModelRunner>(config, checkpoint, std::move(backend), sizing, place);
        if (gpu != nullptr) {
            rehearse_step(*runner, *gpu, layout);
        }
        return runner;
    };

    RankMemory budget;
    if (layout.ranks() == 1 && !options.ranks.launch()) {
        std::unique_ptr<ModelRunner> runner = load({.cores = available_cores()});
        budget = runner->budget();
        replicas_.emplace(std::move(runner), options.engine);
    } else {
        LocalWorkers::Settings settings = settings_of(options, sizing);
        settings["their checkpoint"] = fingerprint(folder, checkpoint);
        std::unique_ptr<ControlPlane> made = make_control_plane(options.ranks);
        control_plane = made.get();
        workers_ = std::make_unique<LocalWorkers>(std::move(made), layout, settings, load,
                                                  gpus_for_workers(options));
        if (!workers_->control_plane().is_local(0)) {
            return;
        }
        budget = workers_->budget();
        replicas_.emplace(workers_->executors(), options.engine);
    }
    log_sizes(budget, replicas_->capacity(), config, options);
}

Replicas& LoadedEngines::replicas() {
    if (!replicas_) {
        fail("only serve, generate and chat can run under a launcher");
    }
    return *replicas_;
}

}  // namespace halfbyte
