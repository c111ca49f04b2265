#pragma once

#include <cstdint>

namespace halfbyte {

/// A token weighs exp((logit - largest) * factor).
struct LogitScale {
    float largest = 0;
    float factor = 1;
};

/// The passes that sampling makes over a whole vocabulary, which a back end may vectorise. The
/// reference defines them.
struct LogitMath {
    /// NaN if a value is not finite.
    float (*largest)(const float* values, int size) = nullptr;

    /// Of the tokens whose logit is above `level`.
    float (*weight_above)(const float* logits, int size, LogitScale scale, float level) = nullptr;

    // These two return how far from `first` a search can skip, which may be not at all.

    /// Past logits below `level`.
    int (*skip_below)(const float* logits, int first, int size, float level) = nullptr;

    /// Past tokens whose scaled logit plus Gumbel noise, from the generator with this key, is at
    /// most `best`.
    int (*skip_losers)(const float* logits, int first, int size, LogitScale scale,
                       std::uint64_t key, float best) = nullptr;
};

}  // namespace halfbyte
