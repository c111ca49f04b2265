#include "toolkit/quantize/calibration_run.h"

#include <numeric>

#include "device/cpu/cpu_backend.h"
#include "model/forward.h"
#include "model/load_weights.h"

namespace halfbyte {
namespace {

constexpr int kChunkTokens = 384;
constexpr int kLeastBatchTokens = 256;

/// Loads one layer, but only lists its MLPs: they are replaced by a tiny one that gives zero.
class LayerSource final : public WeightSource {
public:
    LayerSource(const Checkpoint& checkpoint, int layer, int hidden_size, Backend& backend)
        : checkpoint_(checkpoint),
          prefix_(fmt::format("model.layers.{}.", layer)),
          backend_(backend),
          zero_in_(zeros(kBlock, hidden_size)),
          zero_out_(zeros(hidden_size, kBlock)) {}

    const Matrix* matrix(const WeightSpec& spec) override {
        if (!is_wanted(spec)) {
            return nullptr;
        }
        if (!is_mlp(spec.role)) {
            return backend_.load(open(spec));
        }
        const std::size_t part = listed_++ % 3;
        (part == 0 ? mlps.emplace_back() : mlps.back()).matrices[part] = spec;
        return part < 2 ? zero_in_ : zero_out_;
    }

    Floats vector(const WeightSpec& spec) override {
        return is_wanted(spec)
                   ? backend_.constant(checkpoint_.vector(spec.name, spec.rows), spec.rows)
                   : Floats{};
    }

    AbsorbedWeights absorbed(const WeightSpec& spec, int heads, int key_rows) override {
        return is_wanted(spec) ? load_absorbed(checkpoint_, spec, heads, key_rows, backend_)
                               : AbsorbedWeights{};
    }

    std::vector<MlpUse> mlps;  // the routed experts in order, and then any other

private:
    bool is_wanted(const WeightSpec& spec) const { return spec.name.starts_with(prefix_); }

    StoredMatrix open(const WeightSpec& spec) const {
        return checkpoint_.matrix(spec.name, spec.rows, spec.columns);
    }

    const Matrix* zeros(int rows, int columns) {
        MatrixBand band;
        band.resize({WeightFormat::mxfp4, rows, columns}, rows);
        return backend_.load(StoredMatrix::in_memory("zeros", std::move(band)));
    }

    const Checkpoint& checkpoint_;
    std::string prefix_;
    Backend& backend_;
    const Matrix* zero_in_;
    const Matrix* zero_out_;
    std::size_t listed_ = 0;
};

/// Puts some rows of `all` on the device, and `fetch_rows` brings them back.
template <class Value>
Tensor<Value> send_rows(const std::vector<Value>& all, int first, int count,
                        const Tensor<Value>& to, Backend& backend) {
    const auto start = all.begin() + first * to.row_stride;
    return backend.upload(std::vector(start, start + count * to.row_stride), to);
}

template <class Value>
void fetch_rows(std::vector<Value>& all, int first, const Tensor<Value>& from, Backend& backend) {
    std::ranges::copy(backend.download(from), all.begin() + first * from.row_stride);
}

}  // namespace

CalibrationRun::CalibrationRun(const ModelConfig& config, const Checkpoint& checkpoint,
                               const CalibrationText& text, const Compute& compute)
    : config_(config), checkpoint_(checkpoint), compute_(compute) {
    const std::size_t tokens = count_tokens(text);
    const std::size_t hidden = config.hidden_size;
    residual_.resize(tokens * hidden);
    mlp_inputs_.resize(tokens * hidden);
    selected_keys_.resize(config.indexer ? tokens * config.indexer->top_k : 0);

    const WeightSpec table = weight_table(config).front();
    ensure(table.role == WeightRole::embedding, "the embeddings come first");
    const StoredMatrix embeddings = checkpoint.matrix(table.name, table.rows, table.columns);
    MatrixBand row;
    for (const std::vector<TokenId>& sequence : text) {
        if (batches_.empty() || batches_.back().count >= kLeastBatchTokens) {
            batches_.push_back({static_cast<int>(positions_.size())});
        }
        for (int position = 0; position < std::ssize(sequence); ++position) {
            embeddings.read(sequence[position], 1, row);
            row.decode_row(0, std::span(residual_).subspan(positions_.size() * hidden, hidden));
            positions_.push_back(position);
            longest_batch_ = std::max(longest_batch_, ++batches_.back().count);
        }
    }
    for (float& value : residual_) {
        value *= config.embedding_scale();
    }
}

std::vector<MlpUse> CalibrationRun::enter_layer(int layer) {
    const std::unique_ptr<Backend> backend = make_backend();
    Backend& device = *backend;
    LayerSource source(checkpoint_, layer, config_.hidden_size, device);
    const LayerWeights weights = collect_weights(config_, source).layers[layer];
    const Floats frequencies = device.constant(config_.rope.frequencies, config_.rope.width() / 2);
    device.reserve(op_limits(config_, longest_batch_));

    ModelConfig one_layer = config_;
    one_layer.layers = {config_.layers[layer]};
    one_layer.mtp_layers = 0;
    const KvCache cache = allocate_kv_cache(one_layer, CacheFormat::bf16, longest_batch_, device);
    const Activations activations = Activations::allocate(config_, longest_batch_, device);

    // Pages hold one token, and a token's slot is its row of the batch.
    std::vector<std::int32_t> slots(longest_batch_);
    std::iota(slots.begin(), slots.end(), 0);
    const Ints page_table = device.constant(slots, 1);
    const Ints positions = device.allocate<std::int32_t>(longest_batch_);
    const Ints first_pages = device.allocate<std::int32_t>(longest_batch_);

    std::vector<MlpUse>& mlps = source.mlps;
    for (const auto [first, count] : batches_) {
        std::vector<std::int32_t> starts(count);
        for (int row = 0; row < count; ++row) {
            starts[row] = row - positions_[first + row];
        }
        const Batch batch = {send_rows(positions_, first, count, positions, device),
                             device.upload(starts, first_pages), page_table, 1};
        const Activations x = activations.first_rows(count);
        send_rows(residual_, first, count, x.residual, device);
        if (x.selected_keys) {
            send_rows(selected_keys_, first, count, x.selected_keys, device);
        }

        Forward forward(config_, device, batch, activations);
        forward.find_angles(frequencies);
        forward.run_layer(weights, cache.layers.front());

        fetch_rows(residual_, first, x.residual, device);
        fetch_rows(mlp_inputs_, first, x.normed, device);
        if (x.selected_keys) {
            fetch_rows(selected_keys_, first, x.selected_keys, device);
        }
        if (!weights.feed_forward.experts.empty()) {
            const std::vector<std::int32_t> chosen = device.download(x.chosen_experts);
            const std::vector<float> shares = device.download(x.expert_weights);
            for (int i = 0; i < std::ssize(chosen); ++i) {
                mlps[chosen[i]].tokens.push_back(first + i / x.chosen_experts.width);
                mlps[chosen[i]].weights.push_back(shares[i]);
            }
        }
    }

    if (weights.feed_forward.shared) {
        MlpUse& shared = mlps.back();
        shared.tokens.resize(positions_.size());
        std::iota(shared.tokens.begin(), shared.tokens.end(), 0);
        shared.weights.assign(positions_.size(), 1);
    }
    return std::move(mlps);
}

Hessian CalibrationRun::input_moments(const MlpUse& mlp) const {
    Hessian hessian(config_.hidden_size, compute_);
    for_each_chunk(mlp, [&](const std::vector<float>& inputs, TokenRange range) {
        hessian.add(inputs, std::span(mlp.weights).subspan(range.first, range.count));
    });
    return hessian;
}

Hessian CalibrationRun::hidden_hessian(const MlpUse& mlp) const {
    const std::unique_ptr<Backend> backend = make_backend();
    Backend& device = *backend;
    const Matrix* gate = load(mlp.matrices[0], device);
    const Matrix* up = load(mlp.matrices[1], device);
    device.reserve(op_limits(config_, 1));
    const Floats input = device.allocate<float>(kChunkTokens, config_.hidden_size);
    const Floats output = device.allocate<float>(kChunkTokens, gate->rows);

    Hessian hessian(gate->rows, compute_);
    for_each_chunk(mlp, [&](const std::vector<float>& inputs, TokenRange range) {
        const Floats rows = device.upload(inputs, input);
        const auto times = [&](const Matrix* matrix) {
            device.run(op::Linear{rows, matrix, {}, output.first_rows(range.count)});
            return device.download(output.first_rows(range.count));
        };
        std::vector<float> hidden = times(gate);
        compute_.kernels.swiglu(hidden.data(), times(up).data(), static_cast<int>(hidden.size()));
        hessian.add(hidden, std::span(mlp.weights).subspan(range.first, range.count));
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
    const op::Mlp loaded = {load(mlp.matrices[0], device), load(mlp.matrices[1], device),
                            load(mlp.matrices[2], device)};
    device.reserve(op_limits(config_, 1));
    const Floats input = device.allocate<float>(kChunkTokens, hidden);
    const Floats output = device.allocate<float>(kChunkTokens, hidden);

    for_each_chunk(mlp, [&](const std::vector<float>& inputs, TokenRange range) {
        const Floats rows = output.first_rows(range.count);
        device.run(op::FeedForward{
            .input = device.upload(inputs, input), .shared = &loaded, .output = rows});
        const std::vector<float> outputs = device.download(rows);
        for (std::size_t i = 0; i < static_cast<std::size_t>(range.count); ++i) {
            const std::size_t token = mlp.tokens[range.first + i];
            compute_.kernels.add_scaled(&residual_[token * hidden], mlp.weights[range.first + i],
                                        &outputs[i * hidden], hidden);
        }
    });
}

void CalibrationRun::for_each_chunk(const MlpUse& mlp, UseChunk use) const {
    const std::ptrdiff_t hidden = config_.hidden_size;
    const int tokens = static_cast<int>(mlp.tokens.size());
    std::vector<float> inputs;
    for (int first = 0; first < tokens; first += kChunkTokens) {
        const int count = std::min(kChunkTokens, tokens - first);
        inputs.clear();
        for (const int token : std::span(mlp.tokens).subspan(first, count)) {
            const auto row = mlp_inputs_.begin() + token * hidden;
            inputs.insert(inputs.end(), row, row + hidden);
        }
        use(inputs, {first, count});
    }
}

// A back end frees its memory only when it goes, so each job has its own.
std::unique_ptr<Backend> CalibrationRun::make_backend() const {
    return make_cpu_backend(compute_.kernels, compute_.pool.threads());
}

const Matrix* CalibrationRun::load(const WeightSpec& spec, Backend& backend) const {
    return backend.load(checkpoint_.matrix(spec.name, spec.rows, spec.columns));
}

}  // namespace halfbyte
