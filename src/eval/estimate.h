#pragma once

namespace halfbyte::eval {

/// A measured value and its 95% interval.
struct Estimate {
    double value = 0;
    double low = 0;
    double high = 0;
};

}  // namespace halfbyte::eval
