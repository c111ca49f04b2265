#include "model/load_weights.h"

#include "base/progress.h"

namespace halfbyte {
namespace {

std::size_t stored_bytes(const MatrixShape& shape) {
    return shape.rows * shape.row_bytes();
}

/// Looks up every weight without reading the matrices, so a fault shows before a long load.
std::size_t check_weights(const ModelConfig& config, const Checkpoint& checkpoint, bool with_mtp) {
    std::size_t bytes = 0;
    for (const WeightSpec& spec : weight_table(config)) {
        // What is stored of an MTP layer must be right, even if it is not used.
        const bool unused = spec.mtp && !with_mtp;
        if (unused && !checkpoint.contains(spec.tensor_name())) {
            continue;
        }
        if (!spec.is_matrix()) {
            checkpoint.vector_layout(spec.name, spec.rows);
        } else {
            const MatrixShape shape = checkpoint.matrix(spec.name, spec.rows, spec.columns).shape;
            bytes += unused ? 0 : stored_bytes(shape);
        }
    }
    return bytes;
}

class LoadingSource final : public WeightSource {
public:
    LoadingSource(const Checkpoint& checkpoint, Backend& backend, std::size_t total_bytes)
        : checkpoint_(checkpoint), backend_(backend), progress_("Loading weights", total_bytes) {}

    const Matrix* matrix(const WeightSpec& spec) override { return backend_.load(open(spec)); }

    Floats vector(const WeightSpec& spec) override {
        return backend_.constant(checkpoint_.vector(spec.name, spec.rows), spec.rows);
    }

    AbsorbedWeights absorbed(const WeightSpec& spec, int heads, int key_rows) override {
        progress_.add(stored_bytes(checkpoint_.matrix(spec.name, spec.rows, spec.columns).shape));
        return load_absorbed(checkpoint_, spec, heads, key_rows, backend_);
    }

private:
    StoredMatrix open(const WeightSpec& spec) {
        StoredMatrix stored = checkpoint_.matrix(spec.name, spec.rows, spec.columns);
        progress_.add(stored_bytes(stored.shape));
        return stored;
    }

    const Checkpoint& checkpoint_;
    Backend& backend_;
    Progress progress_;
};

}  // namespace

AbsorbedWeights load_absorbed(const Checkpoint& checkpoint, const WeightSpec& spec, int heads,
                              int key_rows, Backend& backend) {
    // The key rows end up in BF16, so quantizing them on the way would save nothing.
    const StoredMatrix keys = checkpoint.unconverted_matrix(spec.name, spec.rows, spec.columns);
    const StoredMatrix values = checkpoint.matrix(spec.name, spec.rows, spec.columns);
    const int head_rows = spec.rows / heads;

    // One kind after the other, so that each op finds its heads side by side in memory.
    AbsorbedWeights weights;
    for (int first = 0; first < spec.rows; first += head_rows) {
        weights.query_to_latent.push_back(
            backend.load_transposed(keys.slice_rows(first, key_rows)));
    }
    for (int first = 0; first < spec.rows; first += head_rows) {
        weights.latent_to_value.push_back(
            backend.load(values.slice_rows(first + key_rows, head_rows - key_rows)));
    }
    return weights;
}

Weights load_weights(const ModelConfig& config, const Checkpoint& checkpoint, Backend& backend,
                     bool with_mtp) {
    const std::size_t bytes = check_weights(config, checkpoint, with_mtp);
    if (const std::size_t free = backend.free_bytes(); bytes > free) {
        fail("the weights need {} of memory, but only {} is free", format_bytes(bytes),
             format_bytes(free));
    }

    LoadingSource source(checkpoint, backend, bytes);
    Weights weights = collect_weights(config, source);
    weights.rope_frequencies = backend.constant(config.rope.frequencies, config.rope.width() / 2);
    if (with_mtp) {
        weights.mtp = collect_mtp_weights(config, 0, source);
    }
    return weights;
}

bool has_mtp_layer(const ModelConfig& config, const Checkpoint& checkpoint) {
    return config.mtp_layers > 0 &&
           checkpoint.contains(fmt::format("model.layers.{}.enorm.weight", config.layers.size()));
}

}  // namespace halfbyte
