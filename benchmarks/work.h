#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/model_config.h"

namespace halfbyte {

/// What the engine really does for one sequence. Norms, RoPE, softmax and sampling count as
/// nothing.
class Work {
public:
    Work(const ModelConfig& config, const Checkpoint& checkpoint, bool skips_rows = false);

    /// Of the weights that a step reads, if it uses `times` as many routed experts as one token.
    double bytes_per_step(double times = 1) const { return other_bytes_ + times * expert_bytes_; }

    /// For a whole prompt, of which only the last row gets logits.
    double prefill_multiply_adds(int tokens) const;

private:
    double attention_multiply_adds(int keys, bool skips_last) const;

    ModelConfig config_;
    bool skips_rows_;
    double expert_bytes_ = 0;
    double other_bytes_ = 0;
    double row_multiply_adds_ = 0;
    double last_row_multiply_adds_ = 0;
};

}  // namespace halfbyte
