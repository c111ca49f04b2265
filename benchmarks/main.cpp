// Times prefill and decode through the engine, each in turn with the machine's limit for it.

#include <unistd.h>

#include <filesystem>
#include <random>

#include "base/log.h"
#include "base/system.h"
#include "cli/flags/model_flags.h"
#include "cli/parser/command.h"
#include "engine/runner/dry_run.h"
#include "masks.h"
#include "rounds.h"
#include "runtime/generation.h"
#include "runtime/loading/tuning.h"
#include "runtime/local_model.h"
#include "toolkit/common/percentile.h"
#include "toolkit/common/stopwatch.h"
#include "toolkit/profile/machine_limits.h"
#include "toolkit/profile/profiler.h"
#include "toolkit/synth/synth.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

constexpr int kDecodePrompt = 16;
constexpr Workload kVerification = {.depth = kDecodePrompt, .drafts = 5};

struct BenchOptions {
    ModelOptions model = {.sizing = {.max_running = 1}, .engine = {.prefix_cache = false}};
    int rounds = 7;
    int prompt_tokens = 512;
    int output_tokens = 32;
    bool own_peaks = false;
    bool verify = false;
    bool masks = false;
};

/// The default checkpoint of `halfbyte synth`, for as long as this lives.
class TemporarySlice {
public:
    TemporarySlice() { write_synthetic_checkpoint({}, folder); }
    TemporarySlice(const TemporarySlice&) = delete;
    TemporarySlice& operator=(const TemporarySlice&) = delete;

    ~TemporarySlice() {
        std::error_code ignored;
        fs::remove_all(folder, ignored);
    }

    const fs::path folder = fs::temp_directory_path() / fmt::format("halfbyte-slice-{}", getpid());
};

struct Timing {
    double prefill = 0;  // until the first token
    double decode = 0;   // from it to the last
};

/// The prompt is random and the output sampled, so that rows spread over the experts.
Timing time_request(const ServedModel& model, int prompt_tokens, int output_tokens,
                    std::mt19937& random) {
    std::uniform_int_distribution<TokenId> any_token(0, model.engines.capacity().vocab_size - 1);
    GenerationRequest request = {.prompts = {{}}, .max_tokens = output_tokens};
    request.sampling.seed = random();
    std::generate_n(std::back_inserter(request.prompts[0]), prompt_tokens,
                    [&] { return any_token(random); });

    Timing timing;
    const Stopwatch stopwatch;
    Generation generation(model, request);
    while (!generation.done()) {
        for (const Delta& delta : generation.wait()) {
            if (delta.finish == Finish::error) {
                fail("{}", delta.error);
            }
            timing.prefill = delta.first ? stopwatch.seconds() : timing.prefill;
        }
    }
    timing.decode = stopwatch.seconds() - timing.prefill;
    return timing;
}

void print_row(const std::string& name, const Summary& summary, double work_per_token,
               std::string_view unit) {
    fmt::print(
        "| {} | {:.1f} | {:.1f} {} | {:.1f} {} | {:.0f}% ({:.0f} to {:.0f}) | {}, {} dropped |\n",
        name, summary.median.rate / work_per_token, summary.median.rate / 1e9, unit,
        summary.median.limit / 1e9, unit, 100 * summary.share, 100 * summary.least_share,
        100 * summary.most_share, summary.kept, summary.dropped);
}

/// A step's bytes depend on how many experts its rows share, so each is counted as it runs.
void bench_verification(Profiler& profiler, int rounds, MachineLimits& limits) {
    constexpr double kSampleSeconds = 0.15;
    std::vector<double> step_bytes;
    const Summary summary = measure_rounds(rounds, [&] {
        const StepProfile step = profiler.time_steps(kVerification, kSampleSeconds);
        step_bytes.push_back(step.work().bytes);
        return Sample{step.work().bytes / step.seconds(), limits.read_bandwidth()};
    });
    const int rows = kVerification.stream_rows();
    print_row(fmt::format("Verify {} rows", rows), summary, median(step_bytes) / rows, "GB/s");
}

/// The steps that read a prompt. Each is counted with one row of logits, as only the last has.
std::vector<Workload> prefill_steps(int tokens) {
    std::vector<Workload> steps;
    for (int done = 0; done < tokens; done += kMaxChunkSize) {
        steps.push_back({.rows = std::min(kMaxChunkSize, tokens - done), .depth = done});
    }
    return steps;
}

Work count_work(const std::vector<Workload>& steps, const ModelConfig& config,
                const Checkpoint& checkpoint, const ModelOptions& options) {
    DryRun dry_run(config, checkpoint, *make_backend(options, 1),
                   sizing_for(steps, config, options.sizing));
    Work work;
    for (const Workload& step : steps) {
        work += dry_run.step_work(step);
    }
    return work;
}

/// Multiply-adds a second, if each kind of them ran at its own peak.
double peak_for(const Work& work, MachineLimits& limits) {
    Peaks peaks;
    for (const Arithmetic kind : kArithmetics) {
        peaks.multiply_adds[kind] = limits.peak(kind);
    }
    return work.all_multiply_adds() / peaks.arithmetic_seconds(work);
}

void bench(BenchOptions options) {
    std::optional<TemporarySlice> slice;
    if (options.model.model_path.empty()) {
        options.model.model_path = slice.emplace().folder;
    }
    const int threads = options.model.threads.value_or(available_cores());
    LocalModel local(options.model);
    const ServedModel model = local.served();
    const ModelConfig& config = local.config();
    set_log_level(LogLevel::warning);
    if (options.masks) {
        bench_masks(model, options.rounds, options.output_tokens);
        return;
    }

    Checkpoint checkpoint(local.folder());
    quantize_at_load(checkpoint, config, options.model.quantization);
    const Workload middle_token = {.depth = kDecodePrompt + options.output_tokens / 2};
    const double token_bytes = count_work({middle_token}, config, checkpoint, options.model).bytes;
    const Work prompt =
        count_work(prefill_steps(options.prompt_tokens), config, checkpoint, options.model);
    const double prompt_work = prompt.all_multiply_adds();

    std::optional<Profiler> profiler;
    if (options.verify) {
        std::unique_ptr<Backend> device = make_backend(options.model, threads);
        use_tuning_table(options.model, config, checkpoint, {}, *device);
        profiler.emplace(config, checkpoint, std::move(device),
                         sizing_for({&kVerification, 1}, config, options.model.sizing));
    }
    slice.reset();

    MachineLimits limits(find_kernels(options.model.kernels), threads);
    std::mt19937 random(0);
    const Summary decode = measure_rounds(options.rounds, [&] {
        const Timing timing = time_request(model, kDecodePrompt, options.output_tokens + 1, random);
        return Sample{options.output_tokens * token_bytes / timing.decode, limits.read_bandwidth()};
    });
    const Summary prefill = measure_rounds(options.rounds, [&] {
        const Timing timing = time_request(model, options.prompt_tokens, 1, random);
        return Sample{prompt_work / timing.prefill,
                      options.own_peaks ? peak_for(prompt, limits) : limits.peak(Arithmetic::int8)};
    });

    fmt::print(
        "| Median | Tokens/s | Work done | Machine's limit | Share (range) | Rounds |\n"
        "|---|---|---|---|---|---|\n");
    print_row("Decode", decode, token_bytes, "GB/s");
    print_row(fmt::format("Prefill {}", options.prompt_tokens), prefill,
              prompt_work / options.prompt_tokens, "GMAC/s");
    if (profiler) {
        bench_verification(*profiler, options.rounds, limits);
    }
    fmt::print(
        "\nA decoded token reads {:.0f} MB; a prefilled one takes {:.0f} M "
        "multiply-adds (MAC).\nThe int8 peak is of {}.\n",
        token_bytes / 1e6, prompt_work / options.prompt_tokens / 1e6,
        limits.instructions(Arithmetic::int8));
}

Command bench_command(BenchOptions& options) {
    Flags flags = {
        model_path_flag(options.model.model_path),
        number_flag("--rounds", options.rounds, {}, "Samples of each figure"),
        number_flag("--prompt-tokens", options.prompt_tokens, {}, "For prefill"),
        number_flag("--output-tokens", options.output_tokens, {1, 1 << 20}, "For decode"),
        switch_flag("--own-peaks", options.own_peaks, true,
                    "Hold each product to the peak of its own arithmetic, and not all to int8's"),
        switch_flag("--verify", options.verify, true,
                    "Also time a step with five drafts; it loads the model once more"),
        switch_flag("--masks", options.masks, true, "Time the masks of a JSON schema instead"),
    };
    add_group(flags, "Engine", engine_flags(options.model));
    options.model.speculation.method =
        DraftMethod::none;  // or a step's bytes would not be a token's
    return {
        .name = "halfbyte-bench",
        .summary =
            "Times prefill and decode against this machine's limits. The default model is "
            "the slice that `halfbyte synth` writes.",
        .example = "halfbyte-bench --threads 2 --rounds 15",
        .flags = std::move(flags),
        .run = [&options] { bench(options); },
    };
}

}  // namespace
}  // namespace halfbyte

int main(int argc, char** argv) {
    halfbyte::BenchOptions options;
    return halfbyte::run_command_line(halfbyte::bench_command(options), argc, argv);
}
