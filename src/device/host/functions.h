#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace halfbyte {

inline float sigmoid(float value) {
    return 1 / (1 + std::exp(-value));
}

inline float silu(float value) {
    return value / (1 + std::exp(-value));
}

inline float softplus(float value) {
    constexpr float kStraightFrom = 20;  // as in PyTorch
    return value > kStraightFrom ? value : std::log1p(std::exp(value));
}

inline void softmax(std::span<float> values) {
    const float largest = std::ranges::max(values);
    for (float& value : values) {
        value = std::exp(value - largest);
    }
    const float total = std::accumulate(values.begin(), values.end(), 0.0F);
    for (float& value : values) {
        value /= total;
    }
}

}  // namespace halfbyte
