#include "work.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "model/weight_table.h"

namespace halfbyte {
namespace {

/// The last layer's weights, less those that make its keys and values.
bool is_skipped(const ModelConfig& config, const WeightSpec& spec) {
    const auto is_named = [&](const char* module) { return spec.name.ends_with(module); };
    return spec.name.starts_with(fmt::format("model.layers.{}.", config.layers.size() - 1)) &&
           std::ranges::none_of(std::array{"_with_mqa", ".wk", ".k_proj", ".v_proj"}, is_named);
}

}  // namespace

Work::Work(const ModelConfig& config, const Checkpoint& checkpoint, bool skips_rows)
    : config_(config), skips_rows_(skips_rows) {
    for (const WeightSpec& spec : weight_table(config)) {
        const bool is_table = spec.role == WeightRole::embedding;
        if (!spec.is_matrix() || (is_table && !config.tied_embeddings)) {
            continue;
        }
        const double share = share_read_per_token(config, spec);
        const MatrixShape shape = checkpoint.matrix(spec.name, spec.rows, spec.columns).shape;
        const bool makes_logits = is_table || spec.role == WeightRole::output_head;

        (spec.role == WeightRole::routed_expert ? expert_bytes_ : other_bytes_) +=
            share * spec.rows * shape.row_bytes();
        const bool once = makes_logits || (skips_rows && is_skipped(config, spec));
        (once ? last_row_multiply_adds_ : row_multiply_adds_) += share * spec.rows * spec.columns;
    }
}

double Work::prefill_multiply_adds(int tokens) const {
    double total = last_row_multiply_adds_ + tokens * row_multiply_adds_;
    for (int keys = 1; keys <= tokens; ++keys) {
        total += attention_multiply_adds(keys, skips_rows_ && keys < tokens);
    }
    return total;
}

double Work::attention_multiply_adds(int keys, bool skips_last) const {
    const auto& indexer = config_.indexer;
    const bool selects = indexer && keys > indexer->top_k;
    const double attended = selects ? indexer->top_k : keys;
    const int widths = config_.latent ? 2 * config_.latent->kv_rank + config_.rope.width()
                                      : 2 * config_.grouped_query->head_width;

    double total = 0;
    for (const LayerConfig& layer :
         std::span(config_.layers).first(config_.layers.size() - (skips_last ? 1 : 0))) {
        total += attended * config_.heads * widths;
        if (selects && layer.has_indexer) {
            total += static_cast<double>(keys) * indexer->heads * indexer->head_width;
        }
    }
    return total;
}

}  // namespace halfbyte
