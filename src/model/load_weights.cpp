#include "model/load_weights.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/format_bytes.h"
#include "base/progress.h"

namespace halfbyte {
namespace {

std::size_t stored_bytes(const MatrixShape& shape) {
    return shape.rows * shape.row_bytes();
}

StoredMatrix open_shard(const Checkpoint& checkpoint, const WeightSpec& spec) {
    StoredMatrix whole = checkpoint.matrix(spec.name, spec.rows, spec.columns);
    const Cut& cut = spec.cut;
    switch (cut.axis) {
        case Cut::Axis::rows:
            return whole.padded_to(cut.first + cut.count).slice_rows(cut.first, cut.count);
        case Cut::Axis::columns:
            // This reads whole rows, since a rank's part of one is seldom as large as a file page.
            return whole.slice_columns(cut.first, cut.count);
        default:
            return whole;
    }
}

/// Looks up every weight without reading the matrices, so a fault shows before a long load.
std::size_t check_weights(const ModelConfig& config, const Checkpoint& checkpoint,
                          const WeightOptions& options) {
    std::size_t bytes = 0;
    for (const WeightSpec& spec : weight_table(config, options.shard)) {
        // What is stored of an MTP layer must be right, even if it is not used.
        const bool unused = !is_loaded(config, spec, options.with_mtp);
        if (!options.wants(spec) || (unused && !checkpoint.contains(spec.tensor_name()))) {
            continue;
        }
        if (!spec.is_matrix()) {
            find_array(checkpoint, spec);
        } else if (unused) {
            checkpoint.matrix_layout(spec.name, spec.rows, spec.columns);
        } else {
            bytes += stored_bytes(open_shard(checkpoint, spec).shape);
        }
    }
    return bytes;
}

std::vector<float> transposed(const std::vector<float>& values, std::size_t width) {
    const std::size_t rows = values.size() / width;
    std::vector<float> result(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
        result[i % width * rows + i / width] = values[i];
    }
    return result;
}

class LoadingSource final : public WeightSource {
public:
    LoadingSource(const Checkpoint& checkpoint, Backend& backend, const WeightOptions& options,
                  std::size_t total_bytes)
        : checkpoint_(checkpoint), backend_(backend), options_(options) {
        if (options.shows_progress) {
            progress_.emplace("Loading weights", total_bytes);
        }
    }

    const Matrix* matrix(const WeightSpec& spec) override {
        if (!options_.wants(spec)) {
            return nullptr;
        }
        const StoredMatrix stored = open_shard(checkpoint_, spec);
        count(stored);
        return load_once(spec.name, spec.cut.first, [&] { return backend_.load(stored); });
    }

    Floats vector(const WeightSpec& spec) override {
        if (!options_.wants(spec)) {
            return {};
        }
        std::vector<float> values = checkpoint_.array(spec.name, spec.array_shape());
        for (float& value : values) {
            value = static_cast<float>((value + spec.offset) * spec.factor);
        }
        const auto width = static_cast<int>(spec.array_shape().back());
        const Floats whole = spec.transposed
                                 ? backend_.constant(transposed(values, width), spec.rows / width)
                                 : backend_.constant(values, width);
        return spec.cut.axis == Cut::Axis::none ? whole
                                                : whole.columns(spec.cut.first, spec.cut.count);
    }

    Ints choices(const WeightSpec& spec) override {
        if (!options_.wants(spec)) {
            return {};
        }
        std::vector<std::int32_t> values = checkpoint_.integers(spec.name, spec.array_shape());
        const auto width = static_cast<int>(spec.array_shape().back());
        for (int row = 0; row < spec.rows / width; ++row) {
            const auto chosen = std::span(values).subspan(row * width, width);
            std::ranges::sort(chosen);
            if (chosen.front() < 0 || chosen.back() >= spec.choices ||
                std::ranges::adjacent_find(chosen) != chosen.end()) {
                find_array(checkpoint_, spec)
                    .reject(fmt::format("does not hold {} different numbers below {} in row {}",
                                        width, spec.choices, row));
            }
        }
        return backend_.constant(values, width);
    }

    Floats constant(const std::vector<float>& values) override {
        return values.empty() ? Floats{}
                              : backend_.constant(values, static_cast<int>(values.size()));
    }

    std::vector<const Matrix*> pieces(const WeightSpec& spec, std::span<const Cut> cuts) override {
        std::vector<const Matrix*> matrices;
        for (WeightSpec piece = spec; const Cut& cut : cuts) {
            piece.cut = cut;
            matrices.push_back(matrix(piece));
        }
        return matrices;
    }

    AbsorbedWeights absorbed(const WeightSpec& spec, int heads, int key_rows) override {
        if (!options_.wants(spec)) {
            return {};
        }
        count(open_shard(checkpoint_, spec));

        // The key rows end up in BF16, so quantizing them on the way would save nothing.
        const StoredMatrix keys =
            checkpoint_.unconverted_matrix(spec.name, spec.rows, spec.columns);
        const StoredMatrix values = checkpoint_.matrix(spec.name, spec.rows, spec.columns);
        const int head_rows = spec.rows / heads;
        const int end =
            spec.cut.axis == Cut::Axis::none ? spec.rows : spec.cut.first + spec.cut.count;

        // One kind after the other, so that each op finds its heads side by side in memory.
        AbsorbedWeights weights;
        for (int first = spec.cut.first; first < end; first += head_rows) {
            weights.query_to_latent.push_back(load_once(spec.name, first, [&] {
                return backend_.load_transposed(keys.slice_rows(first, key_rows));
            }));
        }
        for (int first = spec.cut.first + key_rows; first < end; first += head_rows) {
            weights.latent_to_value.push_back(load_once(spec.name, first, [&] {
                return backend_.load(values.slice_rows(first, head_rows - key_rows));
            }));
        }
        return weights;
    }

private:
    /// In one layout, a piece of a weight is known by where it starts.
    const Matrix* load_once(const std::string& name, int first, FunctionRef<const Matrix*()> load) {
        WeightPool* pool = options_.pool;
        return pool == nullptr ? load()
                               : pool->find_or_load(fmt::format("{} {}", name, first), load);
    }

    void count(const StoredMatrix& stored) {
        if (progress_) {
            progress_->add(stored_bytes(stored.shape));
        }
    }

    const Checkpoint& checkpoint_;
    Backend& backend_;
    const WeightOptions& options_;
    std::optional<Progress> progress_;
};

}  // namespace

Weights load_weights(const ModelConfig& config, const Checkpoint& checkpoint, Backend& backend,
                     const WeightOptions& options) {
    check_layout(config, options.shard.layout, options.with_mtp);
    const std::size_t bytes = check_weights(config, checkpoint, options);
    if (bytes > options.room) {
        fail("{} weights need {} of memory, but only {} is free",
             options.shard.layout.ranks() > 1 ? "a rank's" : "the", format_bytes(bytes),
             format_bytes(options.room));
    }

    LoadingSource source(checkpoint, backend, options, bytes);
    Weights weights = collect_weights(config, source, options.shard);
    std::erase_if(weights.layers,
                  [](const LayerWeights& layer) { return !layer.attention_norm.weight; });
    if (options.with_mtp) {
        weights.mtp = collect_mtp_weights(config, 0, source, options.shard);
    }
    return weights;
}

bool has_mtp_layer(const ModelConfig& config, const Checkpoint& checkpoint) {
    return config.mtp_layers > 0 && checkpoint.contains(first_mtp_tensor(config));
}

bool is_loaded(const ModelConfig& config, const WeightSpec& spec, bool with_mtp) {
    return !spec.mtp || (with_mtp && spec.layer == config.layer_count());
}

}  // namespace halfbyte
