#include "toolkit/eval/kl.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/progress.h"
#include "model/load_weights.h"

namespace halfbyte::eval {
namespace {

constexpr int kLogitRows = 64;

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

/// Turns final states into logits on the host.
class OutputHead {
public:
    OutputHead(Backend& device, const Matrix* matrix, const ModelConfig& config)
        : device_(device),
          matrix_(matrix),
          states_(device.allocate<float>(kLogitRows, config.hidden_size)),
          logits_(device.allocate<float>(kLogitRows, config.vocab_size)) {}

    std::vector<float> logits(const Floats& states) {
        const Floats logits = logits_.first_rows(states.rows);
        device_.run(op::Linear{states, matrix_, {}, logits});
        return device_.download(logits);
    }

    std::vector<float> logits(SpillFile& states, int rows) {
        return logits(device_.upload(states.read(rows * states_.width), states_));
    }

private:
    Backend& device_;
    const Matrix* matrix_;
    Floats states_;
    Floats logits_;
};

OutputHead load_head_alone(const ModelConfig& config, const Checkpoint& checkpoint,
                           Backend& device) {
    const char* module = config.tied_embeddings ? "model.embed_tokens" : "lm_head";
    const Matrix* matrix =
        device.load(checkpoint.matrix(module, config.vocab_size, config.hidden_size));
    device.reserve(op_limits(config, 1));
    return {device, matrix, config};
}

using TakeStates = FunctionRef<void(const Floats& states, std::span<const TokenId> next_tokens)>;

void read_windows(DeviceModel& model, const std::vector<Window>& windows, const std::string& label,
                  TakeStates take) {
    std::size_t total = 0;
    std::size_t longest = 0;
    for (const Window& window : windows) {
        total += window.size() - 1;
        longest = std::max(longest, window.size());
    }
    WindowReader reader(model, static_cast<int>(longest));
    Progress progress(label, total, "tokens");

    for (const std::span<const TokenId> window : windows) {
        std::span next_tokens = window.subspan(1);
        reader.read(window.first(window.size() - 1), [&](const Floats& states) {
            for (int first = 0; first < states.rows; first += kLogitRows) {
                const int rows = std::min(kLogitRows, states.rows - first);
                take(states.row_range(first, rows), next_tokens.first(rows));
                next_tokens = next_tokens.subspan(rows);
            }
            progress.add(states.rows);
        });
    }
}

SpillFile read_with_baseline(const ModelConfig& config, const Checkpoint& checkpoint,
                             std::unique_ptr<Backend> backend, const std::vector<Window>& windows) {
    SpillFile file;
    DeviceModel model = {.config = config, .backend = std::move(backend)};
    model.weights = load_weights(config, checkpoint, *model.backend);
    read_windows(model, windows, "Baseline",
                 [&](const Floats& states, std::span<const TokenId> /*next_tokens*/) {
                     file.write(model.backend->download(states));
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

Divergence measure_divergence(const KlModels& models, const std::vector<Window>& windows) {
    const ModelConfig config = read_model_config(models.baseline_folder / "config.json");
    const Checkpoint checkpoint(models.baseline_folder);
    SpillFile baseline_states =
        read_with_baseline(config, checkpoint, models.make_baseline_backend(), windows);

    const std::unique_ptr<Backend> baseline_device = models.make_baseline_backend();
    OutputHead baseline_head = load_head_alone(config, checkpoint, *baseline_device);
    DeviceModel candidate = models.load_candidate();
    OutputHead candidate_head(*candidate.backend, candidate.weights.output_head, candidate.config);
    ensure(candidate.config.vocab_size == config.vocab_size, "the models share a vocabulary");

    std::vector<TokenDivergence> tokens;
    const std::size_t width = config.vocab_size;
    read_windows(
        candidate, windows, "Candidate",
        [&](const Floats& states, std::span<const TokenId> next_tokens) {
            const std::vector ours = baseline_head.logits(baseline_states, states.rows);
            const std::vector theirs = candidate_head.logits(states);
            for (std::size_t row = 0; row < next_tokens.size(); ++row) {
                tokens.push_back(compare_logits({&ours[row * width], width},
                                                {&theirs[row * width], width}, next_tokens[row]));
            }
        });
    return summarize(tokens);
}

}  // namespace halfbyte::eval
