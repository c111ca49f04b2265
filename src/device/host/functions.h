#pragma once

#include <cmath>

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

}  // namespace halfbyte
