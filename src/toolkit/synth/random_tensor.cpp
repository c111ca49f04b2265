#include "toolkit/synth/random_tensor.h"

#include <algorithm>
#include <cmath>
#include <numbers>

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

/// The embedding has unit variance and the residual branches are damped. Tokens then stay distinct
/// from layer to layer, which is what spreads them over the experts.
double deviation_of(const WeightSpec& spec) {
    if (spec.role == WeightRole::embedding) {
        return 1;
    }
    double gain = 1;
    if (spec.name.ends_with(".o_proj")) {
        gain = 0.3;
    } else if (spec.name.ends_with(".down_proj")) {
        gain = 0.5;
    }
    return gain / std::sqrt(spec.columns);
}

/// Quantiles of the logistic distribution, which is bell-shaped like trained weights.
std::vector<std::uint16_t> bf16_choices(double deviation) {
    const double scale = deviation * std::numbers::sqrt3 / std::numbers::pi;
    std::vector<std::uint16_t> choices(kChoices);
    for (int i = 0; i < kChoices; ++i) {
        choices[i] =
            to_bf16(static_cast<float>(scale * std::log((i + 0.5) / (kChoices - i - 0.5))));
    }
    return choices;
}

/// Two neighbouring exponents, mixed so that equally likely codes have the wanted deviation.
std::vector<std::uint8_t> exponent_choices(double deviation) {
    double code_variance = 0;
    for (const float value : kE2m1Values) {
        code_variance += value * value / static_cast<double>(kE2m1Values.size());
    }
    const double scale = deviation / std::sqrt(code_variance);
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

}  // namespace

std::vector<RandomTensor> plan_tensors(const WeightSpec& spec, WeightFormat format) {
    if (!spec.is_matrix()) {
        const char* dtype = spec.role == WeightRole::router ? "F32" : "BF16";
        return {{{spec.name, dtype, {spec.rows}},
                 spec.role == WeightRole::norm ? Content::bf16_ones : Content::zeros}};
    }

    const std::string name = spec.name + ".weight";
    const double deviation = deviation_of(spec);
    if (format == WeightFormat::bf16) {
        return {{{name, "BF16", {spec.rows, spec.columns}}, Content::bf16_values, deviation}};
    }
    const TensorInfo codes = {name, "U8", {spec.rows, spec.columns / 2}};
    const TensorInfo exponents = {name + "_scale", "U8", {spec.rows, spec.columns / kMxBlock}};
    return {{codes, Content::mxfp4_codes, deviation},
            {exponents, Content::mxfp4_exponents, deviation}};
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
        case Content::zeros:
            return stream([](std::uint64_t) { return std::uint64_t{0}; });
        case Content::bf16_ones:
            return stream([](std::uint64_t) { return to_bf16(1) * 0x0001000100010001U; });
        case Content::bf16_values:
            return stream(words_of(bf16_choices(tensor.deviation), rng));
        case Content::mxfp4_codes:
            return stream([rng](std::uint64_t index) { return rng.bits(index); });
        case Content::mxfp4_exponents:
            return stream(words_of(exponent_choices(tensor.deviation), rng));
    }
}

}  // namespace halfbyte
