#pragma once

#include <vector>

namespace halfbyte::report {

/// Places values between two round ends.
struct Axis {
    std::vector<double> ticks;
    bool logarithmic = false;

    /// For positive values: from zero, or logarithmic if they lie far apart.
    static Axis for_amounts(const std::vector<double>& values);

    static Axis linear(double least, double most);

    /// 0 at the first tick, and 1 at the last.
    double place(double value) const;
};

}  // namespace halfbyte::report
