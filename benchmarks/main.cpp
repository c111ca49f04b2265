// Times prefill and decode through the engine, each in turn with the machine's limit for it.

#include <unistd.h>

#include <filesystem>
#include <random>

#include "base/log.h"
#include "cli/command.h"
#include "cli/local_model.h"
#include "machine_limits.h"
#include "rounds.h"
#include "server/generation.h"
#include "stopwatch.h"
#include "synth/synth.h"
#include "verification.h"
#include "work.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

constexpr int kDecodePrompt = 16;

struct BenchOptions {
    ModelOptions model = {.sizing = {.max_running = 1}, .engine = {.prefix_cache = false}};
    int rounds = 7;
    int prompt_tokens = 512;
    int output_tokens = 32;
    bool verify = false;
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
    std::uniform_int_distribution<TokenId> any_token(0, model.engine.capacity().vocab_size - 1);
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

void bench_verification(Verification& verification, int rounds, MachineLimits& limits) {
    constexpr int kSteps = 4;
    std::mt19937 random(0);
    double bytes = 0;
    int steps = 0;
    const Summary summary = measure_rounds(rounds, [&] {
        const double bytes_before = bytes;
        double seconds = 0;
        for (int i = 0; i < kSteps; ++i, ++steps) {
            const Verification::Step step = verification.run(random);
            seconds += step.seconds;
            bytes += step.distinct_bytes;
        }
        return Sample{(bytes - bytes_before) / seconds, limits.read_bandwidth()};
    });
    print_row(fmt::format("Verify {} rows", Verification::kRows), summary,
              bytes / steps / Verification::kRows, "GB/s");
}

void bench(BenchOptions options) {
    std::optional<TemporarySlice> slice;
    if (options.model.model_path.empty()) {
        options.model.model_path = slice.emplace().folder;
    }
    LocalModel local(options.model);
    const ServedModel model = local.served();
    const Work work(local.config(), Checkpoint(local.folder()),
                    options.model.sizing.skip_unneeded_rows);
    std::optional<Verification> verification;
    if (options.verify) {
        verification.emplace(local.folder(), options.model, local.threads());
    }
    slice.reset();
    set_log_level(LogLevel::warning);

    MachineLimits limits(local.threads());
    std::mt19937 random(0);
    const double token_bytes = work.bytes_per_step();
    const double prompt_work = work.prefill_multiply_adds(options.prompt_tokens);

    const Summary decode = measure_rounds(options.rounds, [&] {
        const Timing timing = time_request(model, kDecodePrompt, options.output_tokens + 1, random);
        return Sample{options.output_tokens * token_bytes / timing.decode, limits.read_bandwidth()};
    });
    const Summary prefill = measure_rounds(options.rounds, [&] {
        const Timing timing = time_request(model, options.prompt_tokens, 1, random);
        return Sample{prompt_work / timing.prefill, limits.int8_peak()};
    });

    fmt::print(
        "| Median | Tokens/s | Work done | Machine's limit | Share (range) | Rounds |\n"
        "|---|---|---|---|---|---|\n");
    print_row("Decode", decode, token_bytes, "GB/s");
    print_row(fmt::format("Prefill {}", options.prompt_tokens), prefill,
              prompt_work / options.prompt_tokens, "GMAC/s");
    if (verification) {
        bench_verification(*verification, options.rounds, limits);
    }
    fmt::print(
        "\nA decoded token reads {:.0f} MB of weights; a prefilled one takes {:.0f} M "
        "multiply-adds (MAC).\nThe int8 peak is of {}.\n",
        token_bytes / 1e6, prompt_work / options.prompt_tokens / 1e6,
        MachineLimits::int8_instructions());
}

Command bench_command(BenchOptions& options) {
    Flags flags = {
        model_path_flag(options.model.model_path),
        number_flag("--rounds", options.rounds, {}, "Samples of each figure"),
        number_flag("--prompt-tokens", options.prompt_tokens, {}, "For prefill"),
        number_flag("--output-tokens", options.output_tokens, {1, 1 << 20}, "For decode"),
        switch_flag("--verify", options.verify, true,
                    "Also time a step with five drafts; it loads the model twice more"),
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
