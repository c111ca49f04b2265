#pragma once

#include "backends/cpu/kernels/vectors.h"

namespace halfbyte {
namespace {

template <class Simd>
void decode_cached(CacheFormat format, const std::byte* stored, int size, float* values) {
    switch (format) {
        case CacheFormat::f32:
            __builtin_memcpy(values, stored, size * sizeof(float));
            break;
        case CacheFormat::bf16:
            for (int i = 0; i < size; i += Simd::kLanes) {
                store(values + i, Simd::widen_halves(stored + 2 * i) << 16);
            }
            break;
        case CacheFormat::fp8_e4m3:
            for (int i = 0; i < size; i += Simd::kLanes) {
                const auto scale =
                    load<float>(stored + size + i / kCacheScaleWidth * sizeof(float));
                store(values + i, Simd::e4m3_over_256(stored + i) * (scale * 256));
            }
            break;
    }
}

/// Calls `tile` with a compile-time number of heads, and the first of them, until all are done.
template <int Most, class Tile>
HB_INLINE void for_head_tiles(int heads, const Tile& tile) {
    for (int first = 0; first < heads; first += Most) {
        with_constant<Most>(smaller(Most, heads - first), [&](auto count) { tile(count, first); });
    }
}

template <class Simd, int Heads>
void dot_tile(const float* queries, std::ptrdiff_t query_stride, Rows keys, int width,
              float* scores, std::ptrdiff_t score_stride) {
    using Floats = Simd::Floats;

    for (int first = 0; first < keys.count; first += 4) {
        const float* four_keys = keys.data + first * keys.stride;
        Floats sums[Heads][4] = {};
        for (int i = 0; i < width; i += Simd::kLanes) {
            Floats query[Heads];
            HB_UNROLL
            for (int head = 0; head < Heads; ++head) {
                query[head] = load<Floats>(queries + head * query_stride + i);
            }
            HB_UNROLL
            for (int key = 0; key < 4; ++key) {
                const auto values = load<Floats>(four_keys + key * keys.stride + i);
                HB_UNROLL
                for (int head = 0; head < Heads; ++head) {
                    sums[head][key] = Simd::fma(query[head], values, sums[head][key]);
                }
            }
        }
        HB_UNROLL
        for (int head = 0; head < Heads; ++head) {
            store(scores + head * score_stride + first, four_sums(sums[head]));
        }
    }
}

template <class Simd>
void dot_keys(Rows queries, Rows keys, int width, Rows scores) {
    for_head_tiles<Simd::kTileRows / 2>(queries.count, [&](auto count, int first) {
        dot_tile<Simd, decltype(count)::kValue>(queries.data + first * queries.stride,
                                                queries.stride, keys, width,
                                                scores.data + first * scores.stride, scores.stride);
    });
}

template <class Simd>
SoftmaxPart exponentiate(float* scores, int count, float scale) {
    using Floats = Simd::Floats;
    for (int i = count; i % Simd::kLanes != 0; ++i) {
        scores[i] = -__builtin_inff();
    }

    auto largests = load<Floats>(scores);
    for (int i = Simd::kLanes; i < count; i += Simd::kLanes) {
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

/// One block of columns for a few heads.
template <class Simd, int Heads>
void add_weighted_tile(const float* weights, std::ptrdiff_t weight_stride, Rows values, float* out,
                       std::ptrdiff_t out_stride) {
    using Floats = Simd::Floats;
    constexpr int kVectors = kBlock / Simd::kLanes;

    Floats sums[Heads * kVectors];
    HB_UNROLL
    for (int i = 0; i < Heads * kVectors; ++i) {
        sums[i] = load<Floats>(out + i / kVectors * out_stride + i % kVectors * Simd::kLanes);
    }
    for (int key = 0; key < values.count; ++key) {
        HB_UNROLL
        for (int i = 0; i < kVectors; ++i) {
            const auto value = load<Floats>(values.data + key * values.stride + i * Simd::kLanes);
            HB_UNROLL
            for (int head = 0; head < Heads; ++head) {
                Floats& sum = sums[head * kVectors + i];
                sum = Simd::fma(splat<Floats>(weights[head * weight_stride + key]), value, sum);
            }
        }
    }
    HB_UNROLL
    for (int i = 0; i < Heads * kVectors; ++i) {
        store(out + i / kVectors * out_stride + i % kVectors * Simd::kLanes, sums[i]);
    }
}

template <class Simd>
void add_weighted(Rows weights, Rows values, int width, Rows sums) {
    constexpr int kHeads = Simd::kLanes == 16 ? 8 : Simd::kLanes == 8 ? 3 : 1;

    for (int column = 0; column < width; column += kBlock) {
        for_head_tiles<kHeads>(weights.count, [&](auto count, int first) {
            add_weighted_tile<Simd, decltype(count)::kValue>(
                weights.data + first * weights.stride, weights.stride,
                {values.data + column, values.count, values.stride},
                sums.data + first * sums.stride + column, sums.stride);
        });
    }
}

template <class Simd>
void sum_rectified(Rows scores, const float* weights, float* out) {
    using Floats = Simd::Floats;
    for (int key = 0; key < kBlock; key += Simd::kLanes) {
        Floats sum = {};
        for (int head = 0; head < scores.count; ++head) {
            const auto score = load<Floats>(scores.data + head * scores.stride + key);
            sum = Simd::fma(splat<Floats>(weights[head]), larger(score, Floats{}), sum);
        }
        store(out + key, sum);
    }
}

}  // namespace
}  // namespace halfbyte
