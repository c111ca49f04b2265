#include <algorithm>
#include <nlohmann/json.hpp>
#include <tuple>

#include "base/log.h"
#include "base/result_file.h"
#include "base/system.h"
#include "checkpoint/hub/hub.h"
#include "cli/commands.h"
#include "cli/flags/model_flags.h"
#include "model/load_weights.h"
#include "runtime/loading/devices.h"
#include "runtime/loading/tuning.h"
#include "toolkit/profile/machine_limits.h"
#include "toolkit/profile/profile_result.h"
#include "toolkit/profile/roofline.h"

namespace halfbyte {
namespace {

constexpr int kDecodeDepth = 128;
constexpr int kPrefillRows = 512;
constexpr int kSeveralStreams = 16;

struct ProfileOptions {
    ModelOptions model;
    std::vector<int> streams;
    std::vector<int> rows;
    std::vector<int> depths;
    int drafts = 0;
    int rounds = 7;
    Sampling sampling;
    std::string output_file;
};

std::vector<Workload> workloads_of(const ProfileOptions& options, const ModelConfig& config) {
    const int decode_depth = std::min(kDecodeDepth, config.max_positions / 2);
    if (options.streams.empty() && options.rows.empty() && options.depths.empty() &&
        options.drafts == 0) {
        return {{.depth = decode_depth},
                {.rows = std::min(kPrefillRows, config.max_positions)},
                {.streams = kSeveralStreams, .depth = decode_depth}};
    }

    const auto given_or = [](const std::vector<int>& given, int usual) {
        return given.empty() ? std::vector{usual} : given;
    };
    std::vector<Workload> workloads;
    for (const int streams : given_or(options.streams, 1)) {
        for (const int rows : given_or(options.rows, 1)) {
            for (const int depth : given_or(options.depths, rows == 1 ? decode_depth : 0)) {
                workloads.push_back({streams, rows, depth, options.drafts});
            }
        }
    }
    return workloads;
}

void print_profiles(const std::vector<StepProfile>& profiles) {
    for (std::size_t i = 0; i < profiles.size(); ++i) {
        fmt::print("\n{}", format_profile(profiles[i]));
        if (i > 0) {
            Workload deepened = profiles[i - 1].workload;
            deepened.depth = profiles[i].workload.depth;
            if (deepened == profiles[i].workload) {
                fmt::print("\n{}", format_growth(profiles[i - 1], profiles[i]));
            }
        }
    }
}

using ProfileSteps = std::function<std::vector<StepProfile>(const std::function<Peaks()>& limits)>;

std::vector<StepProfile> show_cpu(const ProfileOptions& options, int threads,
                                  const ProfileSteps& profile_steps) {
    MachineLimits limits(find_kernels(options.model.kernels), threads);
    std::vector<StepProfile> profiles = profile_steps([&] { return limits.measure_all(); });
    print_profiles(profiles);
    fmt::print(
        "\nMedians of {} rounds, each between two measurements of the limits ({}, {}, {}).\n",
        options.rounds, limits.instructions(Arithmetic::int8),
        limits.instructions(Arithmetic::bf16), limits.instructions(Arithmetic::f32));
    return profiles;
}

std::vector<StepProfile> show_gpu(const ProfileOptions& options, const gpu::DeviceInfo& info,
                                  const ProfileSteps& profile_steps) {
    const Roofline roofline = published_roofline(info.chip);
    std::vector<StepProfile> profiles = profile_steps([&] { return roofline.peaks; });
    if (info.emulated) {
        for (StepProfile& step : profiles) {
            std::ranges::sort(step.ops, {},
                              [](const OpProfile& op) { return std::tie(op.name, op.rows); });
            fmt::print("\n{}", format_counts(step));
        }
        fmt::print("\nEmulation says nothing of speed, so no time is shown.\n");
    } else {
        print_profiles(profiles);
        fmt::print("\nMedians of {} rounds, inside graphs. The limits are from {}.\n",
                   options.rounds, roofline.source);
    }
    return profiles;
}

void profile(const ProfileOptions& options) {
    if (!options.output_file.empty()) {
        check_result_path(options.output_file, kProfileFormat);
    }
    const ModelOptions& model = options.model;
    const std::filesystem::path folder =
        resolve_model(model.model_path, model.revision, read_model_config);
    const ModelConfig config = read_model_config(folder / "config.json");
    const std::vector<Workload> workloads = workloads_of(options, config);
    SizingOptions sizing = sizing_for(workloads, config, model.sizing);

    Checkpoint checkpoint(folder);
    quantize_at_load(checkpoint, config, model.quantization);
    if (options.drafts > 0 && has_mtp_layer(config, checkpoint)) {
        sizing.speculation = {.method = DraftMethod::mtp, .depth = options.drafts};
    }

    const int threads = model.threads.value_or(available_cores());
    std::unique_ptr<Backend> device = make_backend(model, threads);
    auto* const gpu = dynamic_cast<GpuBackend*>(device.get());
    ProfileResult result = {.model = model.model_path,
                            .device = device->describe(),
                            .emulated = is_emulated(model.device),
                            .rounds = options.rounds};
    use_tuning_table(model, config, checkpoint, sizing.speculation, *device);
    Profiler profiler(config, checkpoint, std::move(device), sizing, options.sampling);

    fmt::print("Device: {}\n", result.device);
    log_info("Profiling {} step(s)", workloads.size());
    const auto profile_steps = [&](const std::function<Peaks()>& limits) {
        return profiler.profile(workloads, options.rounds, limits);
    };
    result.steps = gpu != nullptr ? show_gpu(options, gpu->device().info(), profile_steps)
                                  : show_cpu(options, threads, profile_steps);
    fmt::print("Tokens are random, and so are the keys that stand for a stream's depth.\n");
    if (!options.output_file.empty()) {
        write_json_file(options.output_file, to_json(result));
    }
}

}  // namespace

Command profile_command() {
    const auto options = std::make_shared<ProfileOptions>();
    Sampling& sampling = options->sampling;

    Flags flags = {
        required(model_path_flag(options->model.model_path)),
        revision_flag(options->model.revision),
        number_flag("--rounds", options->rounds, {1, 10'000}, "Samples of each step"),
        output_file_flag(options->output_file),
    };
    add_group(
        flags, "Steps: every combination, or without these decode, prefill and 16 streams",
        {list_flag("--streams", options->streams, {1, kMaxChunkSize}, "Sequences. Default: 1"),
         list_flag("--rows", options->rows, {1, kMaxChunkSize}, "New tokens of each. Default: 1"),
         list_flag("--depth", options->depths, {.least = 0},
                   "Tokens of each in the cache, as random keys. Default: 128 for one row, else 0"),
         number_flag("--drafts", options->drafts, {0, kMaxDrafts},
                     "Verify so many for each; an MTP layer also drafts the next")});
    add_group(flags, "Sampling",
              {number_flag("--temperature", sampling.temperature, {0, 100}, "0 is greedy"),
               number_flag("--top-p", sampling.top_p, {1e-6F, 1}, "1 keeps every token"),
               number_flag("--top-k", sampling.top_k, {.least = 0}, "0 keeps every token")});

    Flags device = device_flags(options->model);
    device.push_back(all_rows_flag(options->model));
    device.push_back(tuning_table_flag(options->model));
    add_group(flags, "Device", device);
    return {
        .name = "profile",
        .summary = "Show where a step's time goes, op by op, beside the device's limits",
        .example = "halfbyte profile --model-path slice --depth 2048,65536",
        .flags = std::move(flags),
        .run = [options] { profile(*options); },
    };
}

}  // namespace halfbyte
