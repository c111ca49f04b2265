#pragma once

#include "device/cpu/kernels/vectors.h"

namespace halfbyte {
namespace {

template <class Simd>
HB_INLINE Simd::Floats logistic(typename Simd::Floats x) {
    return 1 / (1 + exponential<Simd>(-x));
}

/// max(x, 0) + log(1 + y), where y = exp(-|x|) and log(1 + y) = 2 artanh(y / (2 + y)).
template <class Simd>
HB_INLINE Simd::Floats smooth_ramp(typename Simd::Floats x) {
    using Floats = Simd::Floats;
    const Floats y = exponential<Simd>(smaller(x, -x));
    const Floats ratio = y / (2 + y);

    Floats series = {};
    HB_UNROLL
    for (int power = 15; power >= 1; power -= 2) {
        series = Simd::fma(series, ratio * ratio, splat<Floats>(2.0F / power));
    }
    return Simd::fma(ratio, series, larger(Floats{}, x));
}

template <class Simd>
void apply_gates(const float* input, const float* gates, bool silu, int size, float* output) {
    using Floats = Simd::Floats;
    for (int i = 0; i < size; i += Simd::kLanes) {
        const auto gate = load<Floats>(gates + i);
        const Floats opening = logistic<Simd>(gate);
        store(output + i, load<Floats>(input + i) * (silu ? gate * opening : opening));
    }
}

template <class Simd>
void convolve(float* tokens, int count, int width, Rows taps) {
    using Floats = Simd::Floats;
    constexpr int kVectors = 2;

    // SiLU has a loop of its own, in which the CPU overlaps many exponentials.
    for (float* token = tokens; token < tokens + count * width; token += width) {
        for (int i = 0; i < width; i += kVectors * Simd::kLanes) {
            Floats sums[kVectors] = {};
            for (int tap = 0; tap < taps.count; ++tap) {
                HB_UNROLL
                for (int v = 0; v < kVectors; ++v) {
                    const int column = i + v * Simd::kLanes;
                    sums[v] = Simd::fma(load<Floats>(taps.data + tap * taps.stride + column),
                                        load<Floats>(token + tap * width + column), sums[v]);
                }
            }
            store(token + i, sums[0]);
            store(token + i + Simd::kLanes, sums[1]);
        }
        for (int i = 0; i < width; i += Simd::kLanes) {
            const auto sum = load<Floats>(token + i);
            store(token + i, sum / (1 + exponential<Simd>(-sum)));
        }
    }
}

template <class Simd>
void set_lengths(float* tokens, int count, int width, float length, float epsilon) {
    using Floats = Simd::Floats;
    for (float* token = tokens; token < tokens + count * width; token += width) {
        Floats squares = {};
        for (int i = 0; i < width; i += Simd::kLanes) {
            squares = Simd::fma(load<Floats>(token + i), load<Floats>(token + i), squares);
        }
        const float scale = length / __builtin_sqrtf(fold(squares, kAdd) + epsilon);
        for (int i = 0; i < width; i += Simd::kLanes) {
            store(token + i, load<Floats>(token + i) * scale);
        }
    }
}

template <class Simd>
void decay_factors(float* values, int size, float rate, float floor) {
    using Floats = Simd::Floats;
    for (int i = 0; i < size; i += Simd::kLanes) {
        const auto x = load<Floats>(values + i);
        store(values + i,
              floor < 0 ? floor * logistic<Simd>(rate * x) : -rate * smooth_ramp<Simd>(x));
    }
    for (int i = 0; i < size; i += Simd::kLanes) {
        store(values + i, exponential<Simd>(load<Floats>(values + i)));
    }
}

template <class Simd>
void sigmoids(float* values, int size) {
    for (int i = 0; i < size; i += Simd::kLanes) {
        store(values + i, logistic<Simd>(load<typename Simd::Floats>(values + i)));
    }
}

/// Enough sums to hide the latency of adding to them, and few enough to stay in registers.
template <class Simd>
inline constexpr int kStripWidth = 4 * Simd::kLanes < kBlock ? 4 * Simd::kLanes : kBlock;

/// A token has two halves: it decays the state and reads it with its key, and then adds to it and
/// reads it with its query. One pass over a strip does one token's second half and the next one's
/// first. Every value meets the same operations wherever the passes begin and end.
template <class Simd, bool kFactorForEachKey>
class StripPasses {
public:
    HB_INLINE static void run(const StripTokens& tokens, const float* from, float* to) {
        // The first and the last pass each bring in half of the next strip.
        const int size = tokens.key_width * kWidth;
        Floats errors[kVectors] = {};
        pass<false, true>(tokens, 0, errors, from, to, from + size);
        for (int next = 1; next < tokens.count; ++next) {
            pass<true, true>(tokens, next, errors, to, to, nullptr);
        }
        pass<true, false>(tokens, tokens.count, errors, to, to, from + size + size / 2);
    }

private:
    using Floats = Simd::Floats;
    static constexpr int kWidth = kStripWidth<Simd>;
    static constexpr int kVectors = kWidth / Simd::kLanes;

    template <bool kEnds, bool kBegins>
    HB_INLINE static void pass(const StripTokens& tokens, int next, Floats (&errors)[kVectors],
                               const float* from, float* to, const float* ahead) {
        const std::ptrdiff_t keys = tokens.key_width;
        const std::ptrdiff_t last = kEnds ? next - 1 : 0;
        const float* last_key = tokens.keys + last * keys;
        const float* last_query = tokens.queries + last * keys;
        const float* next_key = tokens.keys + next * keys;
        const float* factors = tokens.factors + (kFactorForEachKey ? next * keys : next);
        const float only_factor = kBegins ? *factors : 0;
        const float* values = tokens.values + next * tokens.value_width;

        const std::ptrdiff_t row = last - (tokens.count - tokens.output.count);
        float* output =
            kEnds && row >= 0 ? tokens.output.data + row * tokens.output.stride : nullptr;
        if (kBegins && output != nullptr) {
            prefetch<sizeof(float) * kWidth>(reinterpret_cast<const std::byte*>(values));
            prefetch<sizeof(float) * kWidth>(reinterpret_cast<const std::byte*>(output));
        }

        Floats outputs[kVectors] = {};
        Floats recalled[kVectors] = {};
        for (std::ptrdiff_t key = 0; key < keys; ++key) {
            if constexpr (kEnds != kBegins) {
                __builtin_prefetch(ahead + key * (kWidth / 2), 0, 2);
            }
            const auto added = splat<Floats>(kEnds ? last_key[key] : 0);
            const auto asked = splat<Floats>(kEnds ? last_query[key] : 0);
            const auto sought = splat<Floats>(kBegins ? next_key[key] : 0);
            const float factor = kBegins && kFactorForEachKey ? factors[key] : only_factor;
            HB_UNROLL
            for (int v = 0; v < kVectors; ++v) {
                auto state = load<Floats>(from + key * kWidth + v * Simd::kLanes);
                if constexpr (kEnds) {
                    state = Simd::fma(added, errors[v], state);
                    outputs[v] = Simd::fma(asked, state, outputs[v]);
                }
                if constexpr (kBegins) {
                    state *= factor;
                    recalled[v] = Simd::fma(sought, state, recalled[v]);
                }
                store(to + key * kWidth + v * Simd::kLanes, state);
            }
        }

        HB_UNROLL
        for (int v = 0; v < kVectors; ++v) {
            if constexpr (kBegins) {
                errors[v] = tokens.strengths[next] *
                            (load<Floats>(values + v * Simd::kLanes) - recalled[v]);
            }
            if (output != nullptr) {
                store(output + v * Simd::kLanes, outputs[v]);
            }
        }
    }
};

template <class Simd>
void advance_strip(const StripTokens& tokens, const float* from, float* to) {
    if (tokens.factor_for_each_key) {
        StripPasses<Simd, true>::run(tokens, from, to);
    } else {
        StripPasses<Simd, false>::run(tokens, from, to);
    }
}

template <class Simd>
inline constexpr RecurrenceKernels kRecurrenceKernels = {
    .strip_width = kStripWidth<Simd>,
    .apply_gates = apply_gates<Simd>,
    .convolve = convolve<Simd>,
    .set_lengths = set_lengths<Simd>,
    .decay_factors = decay_factors<Simd>,
    .sigmoids = sigmoids<Simd>,
    .advance_strip = advance_strip<Simd>,
};

}  // namespace
}  // namespace halfbyte
