#include "toolkit/bench/knee.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace halfbyte::bench {
namespace {

constexpr double kNearlyAlone = 0.1;  // mean open requests
constexpr int kMostTimesLonger = 32;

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
        if (!std::isfinite(fastest.request_rate)) {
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
        if (!points[i].holds() && (!knee.breaking_point || rate(i) < rate(*knee.breaking_point))) {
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

Point RunLength::measure(FunctionRef<Point(int times)> run) {
    int times = times_;
    Point point = run(times);
    while (point.meets_bound && !point.keeps_up && times < kMostTimesLonger) {
        times *= 2;
        const Point shorter = std::exchange(point, run(times));

        // Both runs have a drain, so what the longer adds shows the server's own pace.
        const double pace = (point.completed - shorter.completed) /
                            std::max(point.duration - shorter.duration, 1e-9);
        if (!is_keeping_up(pace, point.request_rate)) {
            break;
        }
    }
    times_ = point.holds() ? times : times_;
    return point;
}

}  // namespace halfbyte::bench
