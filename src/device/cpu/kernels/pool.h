#pragma once

#include "device/cpu/kernels/vectors.h"

namespace halfbyte {
namespace {

template <class Simd>
void pool(const PooledToken* tokens, int count, int size, float* out) {
    using Floats = Simd::Floats;

    for (int column = 0; column < size; column += Simd::kLanes) {
        const auto read = [&](const std::byte* vector) HB_INLINE_LAMBDA {
            return bits_as<Floats>(Simd::widen_halves(vector + 2 * column) << 16);
        };
        const auto logits = [&](const PooledToken& token) HB_INLINE_LAMBDA {
            return read(token.gates) + load<Floats>(token.bias + column);
        };

        Floats largest = logits(tokens[0]);
        for (int i = 1; i < count; ++i) {
            largest = larger(largest, logits(tokens[i]));
        }
        Floats total = {};
        Floats sum = {};
        for (int i = 0; i < count; ++i) {
            const Floats weights = exponential<Simd>(logits(tokens[i]) - largest);
            total += weights;
            sum = Simd::fma(weights, read(tokens[i].values), sum);
        }
        store(out + column, sum / total);
    }
}

}  // namespace
}  // namespace halfbyte
