#pragma once

// What attention and the indexer need besides the BF16 product.

#include "device/cpu/kernels/vectors.h"

namespace halfbyte {
namespace {

template <class Simd>
void widen_cached(const std::byte* stored, int size, std::byte* halves) {
    constexpr int kLanes = Simd::kLanes;
    for (int i = 0; i < size; i += 2 * kLanes) {
        const float scale = 256 * load<float>(stored + size + i / kCacheScaleWidth * sizeof(float));
        store(halves + 2 * i, Simd::to_bf16(Simd::e4m3_over_256(stored + i) * scale,
                                            Simd::e4m3_over_256(stored + i + kLanes) * scale));
    }
}

/// Zipping a square's halves log2(size) times transposes it.
template <class Vector, int Size>
HB_INLINE void transpose(Vector (&square)[Size]) {
    HB_UNROLL
    for (int done = 1; done < Size; done *= 2) {
        Vector zipped[Size];
        HB_UNROLL
        for (int i = 0; i < Size; i += 2) {
            zipped[i] = zip<0>(square[i / 2], square[(i + Size) / 2]);
            zipped[i + 1] = zip<1>(square[i / 2], square[(i + Size) / 2]);
        }
        HB_UNROLL
        for (int i = 0; i < Size; ++i) {
            square[i] = zipped[i];
        }
    }
}

template <class Simd>
void pack_keys(const std::byte* const* keys, const std::byte* const* next_keys, int width,
               std::byte* panel) {
    using Ints = Simd::Ints;
    constexpr int kLanes = Simd::kLanes;

    for (int half = 0; half < 2; ++half) {
        for (int pair = 0; pair < width / 2; pair += kLanes) {
            Ints square[kLanes];
            HB_UNROLL
            for (int key = 0; key < kLanes; ++key) {
                square[key] = load<Ints>(keys[half * kLanes + key] + 4 * pair);
                __builtin_prefetch(next_keys[half * kLanes + key] + 4 * pair, 0, 2);
            }
            transpose(square);
            HB_UNROLL
            for (int i = 0; i < kLanes; ++i) {
                store(panel + (2 * (pair + i) + half) * sizeof(Ints), square[i]);
            }
        }
    }
}

template <class Simd>
void pack_values(const std::byte* const* keys, int count, int first, int end, std::byte* panels,
                 std::size_t stride) {
    using Halves = Simd::Halves;
    for (int key = 0; key < count; key += 2) {
        const std::byte* even_key = keys[key];
        const std::byte* odd_key = keys[key + 1];
        std::byte* pair = panels + key * sizeof(Halves);
        for (int value = first; value < end; value += 2 * Simd::kLanes, pair += stride) {
            const auto even = load<Halves>(even_key + 2 * value);
            const auto odd = load<Halves>(odd_key + 2 * value);
            store(pair, zip<0>(even, odd));
            store(pair + sizeof(Halves), zip<1>(even, odd));
        }
    }
}

template <class Simd>
SoftmaxPart exponentiate(float* scores, int count, int padded, float scale) {
    using Floats = Simd::Floats;
    int end = count;
    for (; end % Simd::kLanes != 0; ++end) {
        scores[end] = -__builtin_inff();
    }
    for (int i = end; i < padded; i += Simd::kLanes) {
        store(scores + i, Floats{});
    }

    auto largests = splat<Floats>(-__builtin_inff());
    for (int i = 0; i < count; i += Simd::kLanes) {
        largests = larger(largests, load<Floats>(scores + i));
    }
    const float largest = fold(largests, kLarger) * scale;

    Floats totals = {};
    for (int i = 0; i < count; i += Simd::kLanes) {
        const Floats weights = exponential<Simd>(load<Floats>(scores + i) * scale - largest);
        store(scores + i, weights);
        totals += weights;
    }
    return {largest, fold(totals, kAdd)};
}

template <class Simd>
void sum_rectified(const float* scores, int heads, const float* weights, float* out) {
    using Floats = Simd::Floats;
    Floats sums[2] = {};
    for (int head = 0; head < heads; ++head) {
        HB_UNROLL
        for (int half = 0; half < 2; ++half) {
            const auto score = load<Floats>(scores + (2 * head + half) * Simd::kLanes);
            sums[half] =
                Simd::fma(splat<Floats>(weights[head]), larger(score, Floats{}), sums[half]);
        }
    }
    store(out, sums[0]);
    store(out + Simd::kLanes, sums[1]);
}

}  // namespace
}  // namespace halfbyte
