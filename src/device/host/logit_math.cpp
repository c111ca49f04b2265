#include "device/host/logit_math.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/numbers.h"

namespace halfbyte {
namespace {

float largest(const float* values, int size) {
    const std::span all(values, size);
    const bool finite = std::ranges::all_of(all, [](float value) { return std::isfinite(value); });
    return finite ? std::ranges::max(all) : kNan;
}

float weight_above(const float* logits, int size, LogitScale scale, float level) {
    double total = 0;  // a float32 chain over a whole vocabulary would drop its long tail
    for (const float logit : std::span(logits, size)) {
        total += logit > level ? std::exp((logit - scale.largest) * scale.factor) : 0;
    }
    return static_cast<float>(total);
}

}  // namespace

const LogitMath kPlainLogitMath = {
    .largest = largest,
    .weight_above = weight_above,
    .skip_below = [](const float*, int first, int, float) { return first; },
    .skip_losers = [](const float*, int first, int, LogitScale, std::uint64_t,
                      float) { return first; },
};

}  // namespace halfbyte
