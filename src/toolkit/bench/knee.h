#pragma once

// The knee is the highest request rate that the server keeps up with, and that meets a bound.

#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "toolkit/bench/point.h"

namespace halfbyte::bench {

struct KneeSearch {
    double precision = 0.1;  // it ends when a rate this much above the knee does not hold
    int max_points = 16;     // beyond the rates that it is given
};

struct Knee {
    /// The fastest point below every one that does not hold. Nothing if the slowest does not.
    std::optional<std::size_t> point;

    /// The slowest point that does not hold. Without one, the true knee may be higher.
    std::optional<std::size_t> breaking_point;
};

/// Both index `points`, which may be in any order.
Knee knee_of(std::span<const Point> points);

/// Measures `first_rates`, doubles the rate while it holds or halves it until it does, and then
/// bisects. Returns every point, slowest first.
std::vector<Point> search_knee(std::span<const double> first_rates, const KneeSearch& search,
                               FunctionRef<Point(double rate)> measure);

/// A run's drain counts against it, so a short one falls behind even on a server with room to
/// spare. This doubles the runs' length for as long as that is the cause.
class RunLength {
public:
    /// `run` measures one rate for `times` the usual length.
    Point measure(FunctionRef<Point(int times)> run);

private:
    int times_ = 1;  // the most that a rate has needed
};

}  // namespace halfbyte::bench
