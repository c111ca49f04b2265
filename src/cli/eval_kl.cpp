#include <algorithm>

#include "base/log.h"
#include "base/system.h"
#include "checkpoint/hub/hub.h"
#include "cli/eval.h"
#include "cli/flags/model_flags.h"
#include "runtime/local_model.h"
#include "toolkit/common/activations.h"
#include "toolkit/common/documents.h"
#include "toolkit/eval/divergence.h"
#include "toolkit/eval/kl.h"

namespace halfbyte {
namespace {

using namespace eval;

constexpr int kDefaultWindow = 2048;

struct KlOptions {
    ModelOptions baseline;
    ModelOptions candidate;
    Settings given;
    std::string text;
    std::optional<int> window;
    std::optional<std::int64_t> max_tokens;
    std::string output_file;
};

/// All that can be checked before the weights are read.
struct Side {
    Side(const std::string& model_path, const std::string& revision)
        : folder(resolve_model(model_path, revision, read_model_config)),
          config(read_model_config(folder / "config.json")),
          tokenizer(folder),
          checkpoint(folder) {}

    std::filesystem::path folder;
    ModelConfig config;
    Tokenizer tokenizer;
    Checkpoint checkpoint;
};

void check_vocabularies(const Side& baseline, const Side& candidate) {
    if (baseline.config.vocab_size != candidate.config.vocab_size) {
        fail("the baseline has a vocabulary of {} and the candidate of {}; KL needs the same one",
             baseline.config.vocab_size, candidate.config.vocab_size);
    }
    for (TokenId id = 0; id < baseline.config.vocab_size; ++id) {
        if (baseline.tokenizer.bytes_of(id) != candidate.tokenizer.bytes_of(id)) {
            fail("the two tokenizers differ at token {}; KL needs the same vocabulary", id);
        }
    }
}

int window_size(const KlOptions& options, const Side& baseline, const Side& candidate) {
    const int context = std::min(baseline.config.max_positions, candidate.config.max_positions);
    if (options.window > context) {
        fail("--window is {}, but the models' context is {}", *options.window, context);
    }
    return options.window.value_or(std::min(kDefaultWindow, context));
}

std::vector<Window> read_text(const KlOptions& options, const Side& baseline, int size) {
    std::vector<Window> windows =
        cut_windows(read_documents(options.text), baseline.tokenizer, size,
                    options.max_tokens.value_or(std::numeric_limits<std::int64_t>::max()));

    std::size_t scored = 0;
    for (const Window& window : windows) {
        scored += window.size() - 1;
        if (const TokenId id = std::ranges::max(window); id >= baseline.config.vocab_size) {
            fail("{}: holds token {}, for which the model has no embedding", options.text, id);
        }
    }
    if (scored < kDivergenceBlocks) {
        fail("{}: has {} tokens to score, but at least {} are needed", options.text, scored,
             kDivergenceBlocks);
    }
    log_info("Scoring {} tokens in windows of up to {}", scored, size);
    return windows;
}

std::unique_ptr<Backend> open_candidate_device(const ModelOptions& options, int threads) {
    std::unique_ptr<Backend> backend = make_backend(options, threads);
    log_info("The candidate's device: {}", backend->describe());
    if (const CacheFormat format = options.sizing.cache_format;
        format != CacheFormat::bf16 && backend->cache_format(format) != format) {
        fail("--kv-cache-dtype cannot be measured: this device does not keep its cache in {}",
             name_of(format));
    }
    return backend;
}

void run_kl(const KlOptions& options) {
    if (!options.output_file.empty()) {
        check_result_path(options.output_file, kEvalFormat, "kl");
    }
    KlResult result = {
        .baseline = options.baseline.model_path,
        .candidate = options.candidate.model_path.empty() ? options.baseline.model_path
                                                          : options.candidate.model_path,
        .settings = affecting_results(options.given),
    };
    const bool is_one_checkpoint =
        options.candidate.model_path.empty() && !options.given.contains("revision");
    const Side baseline(result.baseline, options.baseline.revision);
    Side candidate(result.candidate,
                   (is_one_checkpoint ? options.baseline : options.candidate).revision);
    check_vocabularies(baseline, candidate);
    quantize_at_load(candidate.checkpoint, candidate.config, options.candidate.quantization);

    const int size = window_size(options, baseline, candidate);
    result.settings["window"] = std::to_string(size);
    result.settings["text"] = options.text;
    if (const auto activations =
            describe_activations(options.candidate.activations, candidate.folder)) {
        result.settings["activations"] = *activations;
    }

    const int threads = options.candidate.threads.value_or(available_cores());
    make_backend(options.candidate, 1);  // a wrong flag must not wait for the baseline's run
    const auto baseline_device = [&] { return make_backend(options.baseline, threads); };
    const auto candidate_device = [&] { return open_candidate_device(options.candidate, threads); };
    result.divergence =
        measure_divergence({baseline.config, baseline.checkpoint, baseline_device},
                           {candidate.config, candidate.checkpoint, candidate_device,
                            options.candidate.sizing.cache_format},
                           read_text(options, baseline, size));

    fmt::print("{}", format_kl(result));
    if (!options.output_file.empty()) {
        write_kl(options.output_file, result);
    }
}

Flag baseline_device_flag(ModelOptions& baseline) {
    const Flags flags = device_flags(baseline);
    Flag flag = *std::ranges::find(flags, "--device", &Flag::names);
    flag.names = "--baseline-device";
    return flag;
}

}  // namespace

Command eval_kl_command() {
    const auto options = std::make_shared<KlOptions>();

    Flags flags = {
        required(text_flag("--baseline", "FOLDER|ID", options->baseline.model_path,
                           "The checkpoint that is taken as right")),
        text_flag("--candidate,--model-path,--model", "FOLDER|ID", options->candidate.model_path,
                  "Default: the baseline, run with the candidate's flags"),
        required(text_flag("--text,--data", "FILE", options->text,
                           "Plain text, or JSONL or CSV with a field named text")),
        number_flag("--window", options->window, {2},
                    "Tokens that are read together. Default: 2048, or the context if less"),
        number_flag("--max-tokens", options->max_tokens, {kDivergenceBlocks},
                    "Score no more than these. Default: the whole text"),
        output_file_flag(options->output_file),
    };
    Flag baseline_revision = revision_flag(options->baseline.revision);
    baseline_revision.names = "--baseline-revision";
    add_group(
        flags, "The baseline",
        recorded({baseline_revision, baseline_device_flag(options->baseline)}, options->given));

    Flags candidate = device_flags(options->candidate);
    candidate.push_back(revision_flag(options->candidate.revision));
    add_group(flags, "The candidate", recorded(std::move(candidate), options->given));

    return {
        .name = "kl",
        .summary = "How far one checkpoint's predictions are from another's, on your text",
        .example = "halfbyte eval kl --baseline bf16 --candidate mxfp4 --text sample.txt",
        .flags = std::move(flags),
        .run = [options] { run_kl(*options); },
    };
}

}  // namespace halfbyte
