#include "toolkit/common/gpu_prices.h"

#include <array>

#include "base/strings.h"

namespace halfbyte {
namespace {

constexpr double kSecondsAnHour = 3600;

// From SemiAnalysisAI/InferenceX-app at 77ca49a. Renting costs more.
constexpr std::string_view kSource = "SemiAnalysis InferenceX, a hyperscaler's cost of owning";
constexpr std::string_view kGuess =
    "SemiAnalysis InferenceX, a hyperscaler's cost of owning, provisional at 1.2 times the B200's";
constexpr std::string_view kDate = "2026-04-03";

constexpr std::array<Price, 7> kPrices = {{
    {"mi355x", 1.48, kSource, kDate},
    {"mi325x", 1.28, kSource, kDate},
    {"mi300x", 1.12, kSource, kDate},
    {"b300", 2.34, kGuess, kDate},
    {"b200", 1.95, kSource, kDate},
    {"h200", 1.41, kSource, kDate},
    {"h100", 1.30, kSource, kDate},
}};

}  // namespace

std::span<const Price> built_in_prices() {
    return kPrices;
}

std::optional<Price> built_in_price(std::string_view hardware) {
    for (const Price& price : kPrices) {
        if (price.hardware == ascii_lower_case(hardware)) {
            return price;
        }
    }
    return std::nullopt;
}

double Rental::usd_each(double per_second) const {
    return gpus * usd_per_gpu_hour / (kSecondsAnHour * per_second * utilization);
}

double Rental::usd_per_million(double tokens_per_second) const {
    return 1e6 * usd_each(tokens_per_second);
}

double Rental::break_even_price(double tokens_per_second, double usd_per_million) const {
    return usd_per_million / Rental{gpus, 1, utilization}.usd_per_million(tokens_per_second);
}

}  // namespace halfbyte
