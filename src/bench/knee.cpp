#include "bench/knee.h"

#include <algorithm>
#include <cmath>

namespace halfbyte::bench {
namespace {

constexpr double kNearlyAlone = 0.1;    // mean open requests
constexpr double kNearlyAtOnce = 0.05;  // the arrivals' share of a run

/// To three digits, so that a table shows the very rate that was used.
double rounded_rate(double rate) {
    const double factor = std::pow(10, 2 - std::floor(std::log10(rate)));
    return std::round(rate * factor) / factor;
}

/// Nothing if the knee is found, or if no other rate could change the answer.
std::optional<double> next_rate(const std::vector<Point>& points, double precision) {
    const Knee knee = knee_of(points);
    if (!knee.breaking_point) {
        const Point& fastest = points[*knee.point];
        if (fastest.arrival_seconds < kNearlyAtOnce * fastest.duration) {
            return std::nullopt;
        }
        return 2 * fastest.request_rate;
    }

    const Point& broken = points[*knee.breaking_point];
    if (!knee.point) {
        if (broken.concurrency < kNearlyAlone || !std::isfinite(broken.request_rate)) {
            return std::nullopt;
        }
        // What an overloaded server did serve is a better guess than half of the load.
        return std::min(broken.request_rate, 1.5 * broken.request_throughput) / 2;
    }

    const double holds = points[*knee.point].request_rate;
    if (broken.request_rate <= holds * (1 + precision)) {
        return std::nullopt;
    }
    return std::min(std::sqrt(holds * broken.request_rate), 2 * holds);
}

}  // namespace

Knee knee_of(std::span<const Point> points) {
    Knee knee;
    const auto rate = [&](std::size_t index) { return points[index].request_rate; };
    for (std::size_t i = 0; i < points.size(); ++i) {
        if (!points[i].meets_bound &&
            (!knee.breaking_point || rate(i) < rate(*knee.breaking_point))) {
            knee.breaking_point = i;
        }
    }
    for (std::size_t i = 0; i < points.size(); ++i) {
        if ((!knee.breaking_point || rate(i) < rate(*knee.breaking_point)) &&
            (!knee.point || rate(i) > rate(*knee.point))) {
            knee.point = i;
        }
    }
    return knee;
}

std::vector<Point> search_knee(std::span<const double> first_rates, const KneeSearch& search,
                               FunctionRef<Point(double rate)> measure) {
    std::vector<Point> points;
    for (const double rate : first_rates) {
        points.push_back(measure(rate));
    }
    for (int more = 0; more < search.max_points && !points.empty(); ++more) {
        const std::optional<double> rate = next_rate(points, search.precision);
        if (!rate || std::ranges::count(points, rounded_rate(*rate), &Point::request_rate) > 0) {
            break;
        }
        points.push_back(measure(rounded_rate(*rate)));
    }
    std::ranges::sort(points, {}, &Point::request_rate);
    return points;
}

}  // namespace halfbyte::bench
