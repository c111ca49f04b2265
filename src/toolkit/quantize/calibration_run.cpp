#include "toolkit/quantize/calibration_run.h"

#include <algorithm>

#include "device/cpu/cpu_backend.h"
#include "device/host/functions.h"

namespace halfbyte {
namespace {

constexpr int kChunkTokens = 384;

// Enough for short documents to fill a step.
constexpr int kSequencesInAStep = 16;

constexpr std::size_t kMatricesOfMlp = 3;

int rows_of(const StepPlan& plan) {
    int rows = 0;
    for (const PlanEntry& entry : plan.entries) {
        rows += entry.end() - entry.start;
    }
    return rows;
}

}  // namespace

CalibrationRun::CalibrationRun(const ModelConfig& config, const Checkpoint& checkpoint,
                               const CalibrationText& text, const Compute& compute)
    : config_(config),
      checkpoint_(checkpoint),
      compute_(compute),
      prefill_{{text.begin(), text.end()}, kSequencesInAStep},
      states_(config, count_tokens(text)) {
    // Reading only these rows keeps the table of embeddings out of memory.
    const WeightSpec table = weight_table(config).front();
    ensure(table.role == WeightRole::embedding, "the embeddings come first");
    const StoredMatrix embeddings = checkpoint.matrix(table.name, table.rows, table.columns);

    MatrixBand row;
    std::span<float> rest = states_.residual;
    for (const std::vector<TokenId>& sequence : text) {
        for (const TokenId token : sequence) {
            embeddings.read(token, 1, row);
            row.decode_row(0, rest.first(config.hidden_size));
            rest = rest.subspan(config.hidden_size);
        }
    }
    for (float& value : states_.residual) {
        value *= config.embedding_scale();
    }
}

std::vector<MlpUse> CalibrationRun::enter_layer(int layer) {
    const auto is_held = [layer](const WeightSpec& spec) {
        return spec.layer == layer && !is_mlp(spec.role);
    };
    ModelRunner runner(config_, checkpoint_, make_backend(),
                       prefill_.sizing(config_, {.cache_flags = "--calibration-length"}),
                       {.only = is_held, .shows_progress = false});

    std::vector<MlpUse> mlps = list_mlps(layer);
    const bool has_shared = mlps.back().matrices.front().role != WeightRole::routed_expert;
    prefill_.for_each_step(runner.capacity(), [&](const StepPlan& plan, int first_row) {
        const ChosenExperts chosen = runner.run_to_mlps(plan, states_, first_row);
        const auto give = [&](MlpUse& mlp, int row, float weight) {
            mlp.tokens.push_back(first_row + row);
            mlp.weights.push_back(weight);
        };
        for (int i = 0; i < std::ssize(chosen.experts); ++i) {
            give(mlps[chosen.experts[i]], i / config_.moe->top_k, chosen.weights[i]);
        }

        const std::vector<float>& logits = chosen.shared_logits;
        const int shared_rows = has_shared ? rows_of(plan) : 0;
        for (int row = 0; row < shared_rows; ++row) {
            give(mlps.back(), row, logits.empty() ? 1 : sigmoid(logits[row]));
        }
    });
    return mlps;
}

/// The routed experts in order, and then any other.
std::vector<MlpUse> CalibrationRun::list_mlps(int layer) const {
    std::vector<MlpUse> mlps;
    for (const WeightSpec& spec : weight_table(config_)) {
        if (spec.layer == layer && is_mlp(spec.role)) {
            if (mlps.empty() || mlps.back().matrices.size() == kMatricesOfMlp) {
                mlps.emplace_back();
            }
            mlps.back().matrices.push_back(spec);
        } else if (!mlps.empty() && spec.name == mlps.back().matrices.back().name + ".bias") {
            mlps.back().biases.push_back(spec);
        }
    }
    return mlps;
}

Hessian CalibrationRun::input_hessian(const MlpUse& mlp) const {
    Hessian hessian(config_.hidden_size, compute_);
    for_each_chunk(mlp, [&](const Chunk& chunk) { hessian.add(chunk.inputs, chunk.weights); });
    return hessian;
}

Hessian CalibrationRun::hidden_hessian(const MlpUse& mlp) const {
    const std::unique_ptr<Backend> backend = make_backend();
    Backend& device = *backend;
    const Projection gate = load(mlp, 0, device);
    const Projection up = load(mlp, 1, device);
    device.reserve({});
    const Floats input = device.allocate<float>(kChunkTokens, config_.hidden_size);
    const Floats output = device.allocate<float>(kChunkTokens, gate.matrix->rows);

    Hessian hessian(gate.matrix->rows, compute_);
    for_each_chunk(mlp, [&](const Chunk& chunk) {
        const Floats rows = device.upload(chunk.inputs, input);
        const auto times = [&](const Projection& projection) {
            const Floats products = output.first_rows(rows.rows);
            device.run(op::Linear{rows, projection.matrix, projection.bias, products});
            return device.download(products);
        };
        std::vector<float> hidden = times(gate);
        const op::Swiglu& swiglu = config_.swiglu;
        compute_.kernels.swiglu(hidden.data(), times(up).data(), static_cast<int>(hidden.size()),
                                swiglu.limit, swiglu.steepness, swiglu.offset);
        hessian.add(hidden, chunk.weights);
    });
    return hessian;
}

void CalibrationRun::add_outputs(const MlpUse& mlp) {
    if (mlp.tokens.empty()) {
        return;
    }
    const int hidden = config_.hidden_size;
    const std::unique_ptr<Backend> backend = make_backend();
    Backend& device = *backend;
    const Projection gate = load(mlp, 0, device);
    const Projection up = load(mlp, 1, device);
    const Projection down = load(mlp, 2, device);
    const op::Mlp loaded = {gate.matrix, up.matrix, down.matrix, gate.bias, up.bias, down.bias};
    device.reserve({});
    const Floats input = device.allocate<float>(kChunkTokens, hidden);
    const Floats output = device.allocate<float>(kChunkTokens, hidden);

    for_each_chunk(mlp, [&](const Chunk& chunk) {
        const Floats rows = output.first_rows(static_cast<int>(chunk.tokens.size()));
        device.run(op::FeedForward{.input = device.upload(chunk.inputs, input),
                                   .shared = &loaded,
                                   .output = rows,
                                   .swiglu = config_.swiglu});
        const std::vector<float> outputs = device.download(rows);
        for (std::size_t i = 0; i < chunk.tokens.size(); ++i) {
            const std::size_t token = chunk.tokens[i];
            compute_.kernels.add_scaled(&states_.residual[token * hidden], chunk.weights[i],
                                        &outputs[i * hidden], hidden);
        }
    });
}

void CalibrationRun::for_each_chunk(const MlpUse& mlp, FunctionRef<void(const Chunk&)> use) const {
    const std::ptrdiff_t hidden = config_.hidden_size;
    const int tokens = static_cast<int>(mlp.tokens.size());
    Chunk chunk;
    for (int first = 0; first < tokens; first += kChunkTokens) {
        const int count = std::min(kChunkTokens, tokens - first);
        chunk.tokens = std::span(mlp.tokens).subspan(first, count);
        chunk.weights = std::span(mlp.weights).subspan(first, count);
        chunk.inputs.clear();
        for (const int token : chunk.tokens) {
            const auto row = states_.mlp_inputs.begin() + token * hidden;
            chunk.inputs.insert(chunk.inputs.end(), row, row + hidden);
        }
        use(chunk);
    }
}

// A back end frees its memory only when it goes, so each job has its own.
std::unique_ptr<Backend> CalibrationRun::make_backend() const {
    return make_cpu_backend(compute_.kernels, compute_.pool.threads());
}

Projection CalibrationRun::load(const MlpUse& mlp, int index, Backend& backend) const {
    const WeightSpec& spec = mlp.matrices[index];
    Projection loaded = {backend.load(checkpoint_.matrix(spec.name, spec.rows, spec.columns))};
    if (!mlp.biases.empty()) {
        loaded.bias =
            backend.constant(checkpoint_.vector(mlp.biases[index].name, spec.rows), spec.rows);
    }
    return loaded;
}

}  // namespace halfbyte
