#pragma once

// The knee is the highest request rate that meets a bound.

#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "bench/point.h"

namespace halfbyte::bench {

struct KneeSearch {
    double precision = 0.1;  // it ends when a rate this much above the knee breaks the bound
    int max_points = 16;     // beyond the rates that it is given
};

struct Knee {
    /// The fastest point below every one that breaks the bound. Nothing if the slowest breaks it.
    std::optional<std::size_t> point;

    /// The slowest point that breaks the bound. Without one, the true knee may be higher.
    std::optional<std::size_t> breaking_point;
};

/// Both index `points`, which may be in any order.
Knee knee_of(std::span<const Point> points);

/// Measures `first_rates`, doubles the rate until the bound breaks or halves it until it holds, and
/// then bisects. Returns every point, slowest first.
std::vector<Point> search_knee(std::span<const double> first_rates, const KneeSearch& search,
                               FunctionRef<Point(double rate)> measure);

}  // namespace halfbyte::bench
