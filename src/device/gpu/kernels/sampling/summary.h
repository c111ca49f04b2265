#pragma once

// What is known of some of a row's tokens. Those of waves merge into those of chunks, of ranks and
// of the whole row. A value with nothing set stands for no tokens.

#include <limits>

#include "device/gpu/arguments/sampler.h"
#include "device/gpu/kernels/math.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::sampling {

inline constexpr float kLowestLogit = std::numeric_limits<float>::lowest();
inline constexpr TokenId kNoToken = std::numeric_limits<TokenId>::max();

/// A token weighs exp((logit - largest) * factor).
struct Mass {
    float largest = kLowestLogit;
    float weight = 0;
};

/// In a draw by Gumbel-max, it scores logit * factor + noise.
struct Contender {
    double noise = -kInfinity;
    TokenId id = kNoToken;
    float logit = 0;
};

struct Summary {
    Mass model;  // of the logits as they came; the weight is NaN if one is not finite
    Mass drawn;  // after the pick's changes, at its temperature
    Contender contender;
};

static_assert(sizeof(Summary) == kSummaryBytes);

// Each of these gives the same bits either way round, so the lanes of a reduction all agree.

HALFBYTE_DEVICE Mass merge(Mass one, Mass other, float factor) {
    const Mass high = one.largest < other.largest ? other : one;
    const Mass low = one.largest < other.largest ? one : other;
    const float scale = exponential((low.largest - high.largest) * factor);
    return {high.largest, high.weight + low.weight * scale};
}

HALFBYTE_DEVICE Contender merge(Contender one, Contender other, float factor) {
    const double lead = (double{one.logit} - other.logit) * factor + (one.noise - other.noise);
    const bool is_tie = !(lead > 0 || lead < 0);
    return (is_tie ? one.id < other.id : lead > 0) ? one : other;
}

HALFBYTE_DEVICE Summary merge(const Summary& one, const Summary& other, float factor) {
    return {merge(one.model, other.model, 1), merge(one.drawn, other.drawn, factor),
            merge(one.contender, other.contender, factor)};
}

HALFBYTE_DEVICE auto merging(float factor) {
    return [factor](const auto& one, const auto& other) { return merge(one, other, factor); };
}

/// For a value of one word, or of some times 16 bytes.
template <class Value>
HALFBYTE_DEVICE Value load_whole(const void* from) {
    if constexpr (sizeof(Value) == sizeof(Word)) {
        return load<Value>(from);
    } else {
        std::array<Words, sizeof(Value) / sizeof(Words)> parts = {};
#pragma unroll
        for (std::size_t i = 0; i < parts.size(); ++i) {
            parts[i] = load<Words>(static_cast<const Words*>(from) + i);
        }
        return std::bit_cast<Value>(parts);
    }
}

template <class Value>
HALFBYTE_DEVICE void store_whole(void* to, const Value& value) {
    if constexpr (sizeof(Value) == sizeof(Word)) {
        store(to, value);
    } else {
        const auto parts = std::bit_cast<std::array<Words, sizeof(Value) / sizeof(Words)>>(value);
#pragma unroll
        for (std::size_t i = 0; i < parts.size(); ++i) {
            store(static_cast<Words*>(to) + i, parts[i]);
        }
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::sampling
