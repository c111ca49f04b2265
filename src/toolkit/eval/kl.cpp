#include "toolkit/eval/kl.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "base/progress.h"
#include "engine/runner/model_runner.h"
#include "engine/runner/offline_prefill.h"

namespace halfbyte::eval {
namespace {

/// Values that are written once and read back in order. The file has no name, so none is left.
class SpillFile {
public:
    SpillFile() {
        std::string name = std::filesystem::temp_directory_path() / "halfbyte-kl-XXXXXX";
        const int descriptor = mkstemp(name.data());
        check(descriptor >= 0);
        unlink(name.c_str());
        file_.reset(fdopen(descriptor, "w+b"));
        check(file_ != nullptr);
    }

    void write(const std::vector<float>& values) {
        check(std::fwrite(values.data(), sizeof(float), values.size(), file_.get()) ==
              values.size());
    }

    void rewind() { check(std::fseek(file_.get(), 0, SEEK_SET) == 0); }

    std::vector<float> read(std::size_t count) {
        std::vector<float> values(count);
        check(std::fread(values.data(), sizeof(float), count, file_.get()) == count);
        return values;
    }

private:
    static void check(bool worked) {
        if (!worked) {
            fail(
                "the baseline's states cannot be kept in a temporary file: {}; set TMPDIR or "
                "lower --max-tokens",
                std::strerror(errno));
        }
    }

    std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

ModelRunner load_runner(const KlModel& model, const OfflinePrefill& prefill) {
    return {model.config, model.checkpoint, model.make_backend(),
            prefill.sizing(model.config,
                           {.cache_format = model.cache_format, .cache_flags = "--window"})};
}

ModelRunner load_output_head(const KlModel& model) {
    const WeightRole role =
        model.config.tied_embeddings ? WeightRole::embedding : WeightRole::output_head;
    const auto is_head = [role](const WeightSpec& spec) { return spec.role == role; };
    return {model.config,
            model.checkpoint,
            model.make_backend(),
            OfflinePrefill().sizing(model.config, {}),
            {.only = is_head, .shows_progress = false}};
}

SpillFile baseline_states(const KlModel& baseline, const OfflinePrefill& prefill,
                          std::size_t rows) {
    SpillFile file;
    ModelRunner runner = load_runner(baseline, prefill);
    Progress progress("Baseline", rows, "tokens");
    prefill.for_each_step(runner.capacity(), [&](const StepPlan& plan, int /*first_row*/) {
        const std::vector<float> states = runner.hidden_states(plan);
        file.write(states);
        progress.add(states.size() / baseline.config.hidden_size);
    });
    file.rewind();
    return file;
}

Window opening_tokens(const Tokenizer& tokenizer) {
    const TokenId first = tokenizer.encode("a", true).front();
    return tokenizer.is_special(first) ? Window{first} : Window{};
}

}  // namespace

std::vector<Window> cut_windows(const std::vector<std::string>& documents,
                                const Tokenizer& tokenizer, int size, std::int64_t max_scored) {
    const Window opening = opening_tokens(tokenizer);
    std::vector<Window> windows;
    for (const std::string& document : documents) {
        const std::vector<TokenId> tokens = tokenizer.encode(document, false);
        auto next = tokens.begin();
        while (next != tokens.end() && max_scored > 0) {
            const std::int64_t scored = std::min<std::int64_t>(size - 1, max_scored);
            Window window = opening;
            while (next != tokens.end() && std::ssize(window) <= scored) {
                window.push_back(*next++);
            }
            if (window.size() > 1) {
                max_scored -= std::ssize(window) - 1;
                windows.push_back(std::move(window));
            }
        }
        if (max_scored == 0) {
            break;
        }
    }
    return windows;
}

Divergence measure_divergence(const KlModel& baseline, const KlModel& candidate,
                              const std::vector<Window>& windows) {
    ensure(candidate.config.vocab_size == baseline.config.vocab_size,
           "the models share a vocabulary");
    OfflinePrefill prefill;
    std::vector<TokenId> next_tokens;
    for (const std::span<const TokenId> window : windows) {
        prefill.prompts.push_back(window.first(window.size() - 1));
        next_tokens.insert(next_tokens.end(), window.begin() + 1, window.end());
    }

    SpillFile spilled = baseline_states(baseline, prefill, next_tokens.size());
    ModelRunner baseline_head = load_output_head(baseline);
    ModelRunner runner = load_runner(candidate, prefill);
    Progress progress("Candidate", next_tokens.size(), "tokens");

    std::vector<TokenDivergence> tokens;
    const std::size_t width = candidate.config.hidden_size;
    const std::size_t vocab = candidate.config.vocab_size;
    prefill.for_each_step(runner.capacity(), [&](const StepPlan& plan, int /*first_row*/) {
        const std::vector<float> states = runner.hidden_states(plan);
        for (std::span rest(states); !rest.empty();) {
            const std::size_t rows =
                std::min<std::size_t>(Sampler::kLogitRows, rest.size() / width);
            const std::vector ours =
                baseline_head.logits(spilled.read(rows * baseline.config.hidden_size));
            const std::vector theirs = runner.logits(rest.first(rows * width));
            for (std::size_t row = 0; row < rows; ++row) {
                tokens.push_back(compare_logits({&ours[row * vocab], vocab},
                                                {&theirs[row * vocab], vocab},
                                                next_tokens[tokens.size()]));
            }
            rest = rest.subspan(rows * width);
            progress.add(rows);
        }
    });
    return summarize(tokens);
}

}  // namespace halfbyte::eval
