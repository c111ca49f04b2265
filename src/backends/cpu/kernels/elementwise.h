#pragma once

#include "backends/cpu/kernels/vectors.h"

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

template <class Simd>
void swiglu(float* gates, const float* ups, int size) {
    using Floats = Simd::Floats;
    for (int i = 0; i < size; i += Simd::kLanes) {
        const auto gate = load<Floats>(gates + i);
        store(gates + i, gate / (1 + exponential<Simd>(-gate)) * load<Floats>(ups + i));
    }
}

template <class Simd>
float log_sum_exp(const float* values, int size) {
    using Floats = Simd::Floats;
    const int whole = size - size % Simd::kLanes;

    auto tail = splat<Floats>(-0x1p127F);
    for (int i = whole; i < size; ++i) {
        tail[i - whole] = values[i];
    }

    Floats largests = tail;
    Floats faults = tail * 0;  // stays zero unless it meets a NaN or an infinity
    for (int i = 0; i < whole; i += Simd::kLanes) {
        largests = larger(largests, load<Floats>(values + i));
        faults += load<Floats>(values + i) * 0;
    }
    const float largest = fold(largests, kLarger);

    // Compensated, since a vocabulary's long tail is made of terms below the sum's last place.
    Floats totals = exponential<Simd>(tail - largest);
    Floats excess = {};
    for (int i = 0; i < whole; i += Simd::kLanes) {
        const Floats term = exponential<Simd>(load<Floats>(values + i) - largest) - excess;
        const Floats next = totals + term;
        excess = (next - totals) - term;
        totals = next;
    }
    return largest + __builtin_logf(fold(totals + faults, kAdd));
}

}  // namespace
}  // namespace halfbyte
