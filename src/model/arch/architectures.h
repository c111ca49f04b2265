#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/rope.h"

namespace halfbyte {

/// What a model_type fixes, whatever the rest of config.json says.
struct Architecture {
    enum class Experts { none, deepseek, qwen, granite };

    std::string_view model_type;
    bool latent_attention = false;
    std::optional<RopePairing> indexer;  // set where attention is sparse
    bool index_sharing = false;
    bool qkv_bias = false;     // always on q, k and v, and never on o_proj
    bool head_norms = false;   // q_norm and k_norm
    bool may_slide = false;    // use_sliding_window is honoured
    bool multipliers = false;  // of the embeddings, the attention, the residual and the logits
    Experts experts = Experts::none;

    std::string_view defaults;  // transformers' values for absent keys, as a JSON object
};

std::span<const Architecture> known_architectures();

}  // namespace halfbyte
