#include "work.h"

#include <algorithm>

#include "model/weight_table.h"

namespace halfbyte {

Work::Work(const ModelConfig& config, const Checkpoint& checkpoint) : config_(config) {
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
        (makes_logits ? logit_multiply_adds_ : row_multiply_adds_) +=
            share * spec.rows * spec.columns;
    }
}

double Work::prefill_multiply_adds(int tokens) const {
    double total = logit_multiply_adds_ + tokens * row_multiply_adds_;
    for (int keys = 1; keys <= tokens; ++keys) {
        total += attention_multiply_adds(keys);
    }
    return total;
}

double Work::attention_multiply_adds(int keys) const {
    const auto& indexer = config_.indexer;
    const bool selects = indexer && keys > indexer->top_k;
    const double attended = selects ? indexer->top_k : keys;
    const int widths = config_.latent ? 2 * config_.latent->kv_rank + config_.rope.width()
                                      : 2 * config_.grouped_query->head_width;

    double total = 0;
    for (const LayerConfig& layer : config_.layers) {
        total += attended * config_.heads * widths;
        if (selects && layer.has_indexer) {
            total += static_cast<double>(keys) * indexer->heads * indexer->head_width;
        }
    }
    return total;
}

}  // namespace halfbyte
