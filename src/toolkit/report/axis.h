#pragma once

#include <vector>

namespace halfbyte::report {

/// Places values between two round ends.
class Axis {
public:
    /// For positive values: from zero, or logarithmic if they lie far apart.
    static Axis for_amounts(const std::vector<double>& values);

    static Axis linear(double least, double most);

    /// 0 at the first tick, and 1 at the last.
    double place(double value) const;

    const std::vector<double>& ticks() const { return ticks_; }
    bool logarithmic() const { return logarithmic_; }

private:
    std::vector<double> ticks_;
    bool logarithmic_ = false;
};

}  // namespace halfbyte::report
