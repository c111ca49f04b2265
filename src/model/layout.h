#pragma once

#include <optional>
#include <string>

#include "model/config.h"

namespace halfbyte {

/// How a model is spread over ranks, in SGLang's terms.
struct Layout {
    int tp = 1;  // ranks that share one copy of the model
    int dp = 1;
    int ep = 1;  // the experts are divided in so many sets, and each set among tp / ep ranks

    /// `dp` then divides the `tp` ranks into groups with sequences of their own, instead of
    /// counting copies.
    bool dp_attention = false;

    int copies() const { return dp_attention ? 1 : dp; }
    int ranks() const { return tp * copies(); }
    int attention_groups() const { return dp_attention ? dp : 1; }
    int attention_ranks() const { return tp / attention_groups(); }

    /// Such as "TP4 x DP2".
    std::string name() const;
};

/// One of `count` equal parts.
struct Part {
    int index = 0;
    int count = 1;
};

/// What one of a copy's ranks holds.
struct Shard {
    Layout layout;
    int rank = 0;

    int attention_group() const { return rank / layout.attention_ranks(); }

    /// Of the heads, and of the vocabulary.
    Part attention() const { return {rank % layout.attention_ranks(), layout.attention_ranks()}; }

    /// Several ranks hold the same head if there are too few.
    Part kv_heads(int heads) const;

    /// Of a dense MLP's or a shared expert's width.
    Part mlp() const { return {rank, layout.tp}; }

    Part experts() const { return {rank / expert_width().count, layout.ep}; }
    Part expert_width() const { return {rank % (layout.tp / layout.ep), layout.tp / layout.ep}; }
};

/// Why the model cannot be spread so, if it cannot.
std::optional<std::string> layout_problem(const ModelConfig& config, const Layout& layout,
                                          bool with_mtp);

/// Fails with that, and lists the sizes that would do.
void check_layout(const ModelConfig& config, const Layout& layout, bool with_mtp);

/// The config with only the heads that a rank has.
ModelConfig with_local_heads(ModelConfig config, const Shard& shard);

}  // namespace halfbyte
