#include "toolkit/synth/random_tensor.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "base/counter_rng.h"
#include "base/fingerprint.h"
#include "base/numbers.h"
#include "base/rounding.h"

// Elements are drawn as they are stored, by table look-up and with no pass through floats, so that
// drawing keeps up with the disk.

namespace halfbyte {
namespace {

using Content = RandomTensor::Content;

constexpr std::uint64_t kPieceBytes = 1 << 18;
constexpr int kChoices = 4096;

constexpr int kInt4Values = 15;  // from -7 to 7, so that their mean is 0

/// Quantiles of the logistic distribution, which is bell-shaped like trained weights.
template <class Code>
std::vector<Code> value_choices(const RandomTensor& tensor, Code (*encode)(float)) {
    const double scale = tensor.deviation * std::numbers::sqrt3 / std::numbers::pi;
    std::vector<Code> choices(kChoices);
    for (int i = 0; i < kChoices; ++i) {
        choices[i] = encode(
            static_cast<float>(tensor.mean + scale * std::log((i + 0.5) / (kChoices - i - 0.5))));
    }
    return choices;
}

std::vector<std::uint8_t> int4_pair_choices() {
    std::vector<std::uint8_t> choices(kChoices);
    for (int i = 0; i < kChoices; ++i) {
        choices[i] = (1 + i / kInt4Values % kInt4Values) << 4 | (1 + i % kInt4Values);
    }
    return choices;
}

/// Two neighbouring exponents, mixed so that equally likely codes have the wanted deviation.
std::vector<std::uint8_t> exponent_choices(double deviation) {
    const double scale = deviation / fp4_code_deviation();
    const int lower = std::ilogb(scale);
    const double share_of_upper = (std::pow(std::ldexp(scale, -lower), 2) - 1) / 3;

    std::vector<std::uint8_t> choices(kChoices, 127 + lower);
    std::fill_n(choices.begin(), std::lround(share_of_upper * kChoices), 127 + lower + 1);
    return choices;
}

/// Gives a word's worth of elements, each one of `choices`.
template <class Element>
auto words_of(std::vector<Element> choices, CounterRng rng) {
    return [choices = std::move(choices), rng](std::uint64_t index) {
        constexpr int kBits = 8 * sizeof(Element);
        constexpr int kDraws = 16 / kBits;  // one draw picks four elements
        std::uint64_t word = 0;
        for (int draw = 0; draw < kDraws; ++draw) {
            const std::uint64_t bits = rng.bits(index * kDraws + draw);
            for (int shift = 0; shift < 64; shift += 16) {
                word = word << kBits | choices[(bits >> shift) % kChoices];
            }
        }
        return word;
    };
}

/// A row's are evenly spaced from a random first one.
std::uint64_t choice_at(const RandomTensor& tensor, const CounterRng& rng, std::uint64_t index) {
    const std::uint64_t width = tensor.info.shape.back();
    const std::uint64_t count = tensor.word;
    return (rng.bits(index / width) % count + index % width * (count / width)) % count;
}

}  // namespace

double fp4_code_deviation() {
    double variance = 0;
    for (const float value : kE2m1Values) {
        variance += value * value / static_cast<double>(kE2m1Values.size());
    }
    return std::sqrt(variance);
}

double int4_code_deviation() {
    return std::sqrt((kInt4Values * kInt4Values - 1) / 12.0);
}

void draw_tensor(const RandomTensor& tensor, std::uint64_t seed,
                 const std::function<void(std::span<const std::uint8_t>)>& take) {
    const auto stream = [&](const auto& word_at) {
        const std::uint64_t total = *tensor.info.implied_bytes();
        std::vector<std::uint64_t> words;
        for (std::uint64_t first = 0; first < total; first += kPieceBytes) {
            const std::uint64_t bytes = std::min(kPieceBytes, total - first);
            words.resize(divide_up(bytes, sizeof(std::uint64_t)));
            std::uint64_t index = first / sizeof(std::uint64_t);
            for (std::uint64_t& word : words) {
                word = word_at(index++);
            }
            take({reinterpret_cast<const std::uint8_t*>(words.data()), bytes});
        }
    };

    const CounterRng rng = CounterRng(seed).fork(hash_text(tensor.info.name));
    switch (tensor.content) {
        case Content::repeated:
            return stream([&](std::uint64_t) { return tensor.word; });
        case Content::values: {
            if (tensor.info.dtype == "F8_E4M3") {
                return stream(words_of(value_choices(tensor, to_e4m3), rng));
            }
            // A float32's upper half is a BF16.
            const std::uint64_t kept = tensor.info.dtype == "F32" ? 0xFFFF0000FFFF0000U : ~0ULL;
            const auto halves = words_of(value_choices(tensor, to_bf16), rng);
            return stream([&](std::uint64_t index) { return halves(index) & kept; });
        }
        case Content::fp4_codes:
            return stream([rng](std::uint64_t index) { return rng.bits(index); });
        case Content::int4_codes:
            return stream(words_of(int4_pair_choices(), rng));
        case Content::choices:
            return stream([&](std::uint64_t index) { return choice_at(tensor, rng, index); });
        case Content::mxfp4_exponents:
            return stream(words_of(exponent_choices(tensor.deviation), rng));
    }
}

}  // namespace halfbyte
