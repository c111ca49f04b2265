#pragma once

#include "device/cpu/kernels/vectors.h"

namespace halfbyte {
namespace {

template <class Simd>
void rms_norm(const float* input, const float* weight, float epsilon, int size, float* output) {
    using Floats = Simd::Floats;

    Floats squares = {};
    for (int i = 0; i < size; i += Simd::kLanes) {
        const auto values = load<Floats>(input + i);
        squares = Simd::fma(values, values, squares);
    }
    const float mean = fold(squares, kAdd) / static_cast<float>(size);
    const float scale = 1 / __builtin_sqrtf(mean + epsilon);
    for (int i = 0; i < size; i += Simd::kLanes) {
        store(output + i, load<Floats>(input + i) * scale * load<Floats>(weight + i));
    }
}

template <class Simd>
void add_scaled(float* sum, float weight, const float* values, int size) {
    using Floats = Simd::Floats;
    for (int i = 0; i < size; i += Simd::kLanes) {
        store(sum + i,
              Simd::fma(splat<Floats>(weight), load<Floats>(values + i), load<Floats>(sum + i)));
    }
}

/// The clamps let a NaN through.
template <class Simd>
void swiglu(float* gates, const float* ups, int size, float limit, float steepness, float offset) {
    using Floats = Simd::Floats;
    const auto most = splat<Floats>(limit);
    for (int i = 0; i < size; i += Simd::kLanes) {
        const Floats gate = smaller(most, load<Floats>(gates + i));
        const Floats up = larger(-most, smaller(most, load<Floats>(ups + i)));
        store(gates + i, gate / (1 + exponential<Simd>(-steepness * gate)) * (up + offset));
    }
}

template <class Simd>
void blend(const float* first, float first_weight, const float* second, float second_weight,
           int size, float* out) {
    using Floats = Simd::Floats;
    for (int i = 0; i < size; i += Simd::kLanes) {
        store(out + i, Simd::fma(splat<Floats>(second_weight), load<Floats>(second + i),
                                 load<Floats>(first + i) * first_weight));
    }
}

}  // namespace
}  // namespace halfbyte
