#include "toolkit/report/axis.h"

#include <algorithm>
#include <cmath>

namespace halfbyte::report {
namespace {

constexpr double kFarApart = 25;
constexpr double kMostSteps = 5;

// Beyond these, a figure is a damaged one, and is drawn at the edge.
constexpr double kSmallestDrawn = 1e-12;
constexpr double kLargestDrawn = 1e12;

/// 1, 2 or 5 times a power of ten.
double round_step(double least_step) {
    const double power = std::pow(10, std::floor(std::log10(least_step)));
    for (const double factor : {1, 2, 5}) {
        if (factor * power >= least_step) {
            return factor * power;
        }
    }
    return 10 * power;
}

}  // namespace

Axis Axis::for_amounts(const std::vector<double>& values) {
    const double least = std::clamp(std::ranges::min(values), kSmallestDrawn, kLargestDrawn);
    const double most = std::clamp(std::ranges::max(values), kSmallestDrawn, kLargestDrawn);
    if (most < kFarApart * least) {
        return linear(0, 1.05 * most);
    }
    Axis axis = {.logarithmic = true};
    const int last = static_cast<int>(std::ceil(std::log10(most)));
    for (int power = static_cast<int>(std::floor(std::log10(least))); power <= last; ++power) {
        axis.ticks.push_back(std::pow(10, power));
    }
    return axis;
}

Axis Axis::linear(double least, double most) {
    least = std::clamp(least, -kLargestDrawn, kLargestDrawn);
    most = std::clamp(most, least, kLargestDrawn);
    const double span = std::max({most - least, 1e-3 * std::abs(most), kSmallestDrawn});
    const double step = round_step(span / kMostSteps);

    const auto first = static_cast<int>(std::floor(least / step + 1e-9));
    const auto last = std::max(static_cast<int>(std::ceil(most / step - 1e-9)), first + 1);
    Axis axis;
    for (int tick = first; tick <= last; ++tick) {
        axis.ticks.push_back(tick * step);
    }
    return axis;
}

double Axis::place(double value) const {
    const double first = ticks.front();
    const double last = ticks.back();
    value = std::clamp(value, first, last);
    return logarithmic ? std::log(value / first) / std::log(last / first)
                       : (value - first) / (last - first);
}

}  // namespace halfbyte::report
