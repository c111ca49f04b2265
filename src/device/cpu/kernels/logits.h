#pragma once

// The passes that sampling makes over a whole vocabulary.

#include "device/cpu/kernels/vectors.h"

namespace halfbyte {
namespace {

/// Calls `use` with every vector of the values. The last is filled up with the lowest float.
template <class Simd, class Use>
HB_INLINE void for_each_vector(const float* values, int size, const Use& use) {
    using Floats = Simd::Floats;
    const int whole = size - size % Simd::kLanes;
    for (int i = 0; i < whole; i += Simd::kLanes) {
        use(load<Floats>(values + i));
    }
    auto tail = splat<Floats>(-__FLT_MAX__);
    for (int i = whole; i < size; ++i) {
        tail[i - whole] = values[i];
    }
    use(tail);
}

/// A vocabulary's long tail is made of terms below the last place of a plain sum, so this one adds
/// them up in short runs.
template <class Floats>
class LongSum {
public:
    HB_INLINE void add(Floats terms) {
        run_ += terms;
        if (++length_ == 32) {
            end_run();
        }
    }

    HB_INLINE float total() {
        end_run();
        return fold(total_, kAdd);
    }

private:
    HB_INLINE void end_run() {
        const Floats term = run_ - excess_;
        const Floats next = total_ + term;
        excess_ = (next - total_) - term;
        total_ = next;
        run_ = Floats{};
        length_ = 0;
    }

    Floats run_ = {};
    Floats total_ = {};
    Floats excess_ = {};
    int length_ = 0;
};

template <class Simd>
float largest_of(const float* values, int size) {
    using Floats = Simd::Floats;
    auto largests = splat<Floats>(-__FLT_MAX__);
    Floats faults = {};  // stays zero unless it meets a NaN or an infinity
    for_each_vector<Simd>(values, size, [&](Floats some) {
        largests = larger(largests, some);
        faults += some * 0;
    });
    return fold(largests, kLarger) + fold(faults, kAdd);
}

template <class Simd>
float weight_above(const float* logits, int size, LogitScale scale, float level) {
    using Floats = Simd::Floats;
    LongSum<Floats> sum;
    for_each_vector<Simd>(logits, size, [&](Floats some) {
        const Floats weights = exponential<Simd>((some - scale.largest) * scale.factor);
        sum.add(some > level ? weights : Floats{});
    });
    return sum.total();
}

template <class Simd>
int skip_below(const float* logits, int first, int size, float level) {
    using Floats = Simd::Floats;
    constexpr int kStep = 4 * Simd::kLanes;
    for (; first + kStep <= size; first += kStep) {
        auto largests = load<Floats>(logits + first);
        HB_UNROLL
        for (int i = Simd::kLanes; i < kStep; i += Simd::kLanes) {
            largests = larger(largests, load<Floats>(logits + first + i));
        }
        if (fold(largests, kLarger) >= level) {
            break;
        }
    }
    return first;
}

/// The leading 31 bits of `CounterRng::bits`, inverted, for two vectors of its unmixed states.
template <class Simd>
HB_INLINE Simd::Ints noise_complements(typename Simd::Longs first, typename Simd::Longs second) {
    using Ints = Simd::Ints;
    const auto mix = [](auto value) {
        value = (value ^ (value >> 30)) * CounterRng::kFirstFactor;
        return ~((value ^ (value >> 27)) * CounterRng::kSecondFactor) >> 33;
    };
    return unzip<0>(bits_as<Ints>(mix(first)), bits_as<Ints>(mix(second)));
}

template <class Simd>
int skip_losers(const float* logits, int first, int size, LogitScale scale, std::uint64_t key,
                float best) {
    using Floats = Simd::Floats;
    using Longs = Simd::Longs;
    constexpr int kLanes = Simd::kLanes;

    Longs states;
    for (int lane = 0; lane < kLanes / 2; ++lane) {
        states[lane] = key + (first + lane + 1) * CounterRng::kStep;
    }
    constexpr std::uint64_t kHalfStep = kLanes / 2 * CounterRng::kStep;

    for (; first + 2 * kLanes <= size; first += 2 * kLanes) {
        auto bounds = splat<Floats>(-__FLT_MAX__);
        HB_UNROLL
        for (int i = 0; i < 2 * kLanes; i += kLanes, states += 2 * kHalfStep) {
            // Gumbel noise is below -ln(1 - u), and a float's bits are a little below its log2.
            const auto rest = __builtin_convertvector(
                noise_complements<Simd>(states, states + kHalfStep), Floats);
            const auto log = __builtin_convertvector(bits_as<typename Simd::Ints>(rest), Floats);
            const Floats noise = (127 + 31.01F - log * 0x1p-23F) * 0.6932F;
            const Floats logit = (load<Floats>(logits + first + i) - scale.largest) * scale.factor;
            bounds = larger(bounds, logit + noise);
        }
        if (fold(bounds, kLarger) > best) {
            break;
        }
    }
    return first;
}

}  // namespace
}  // namespace halfbyte
