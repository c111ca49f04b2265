#pragma once

#include <string>

#include "base/json.h"

namespace halfbyte::eval {

/// A measured value and its 95% interval.
struct Estimate {
    double value = 0;
    double low = 0;
    double high = 0;
};

/// "0.965 (0.930 to 0.983)"
std::string format_estimate(const Estimate& estimate);

/// The same, with signs.
std::string format_difference(const Estimate& estimate);

void to_json(Json& json, const Estimate& estimate);
void from_json(const Json& json, Estimate& estimate);

}  // namespace halfbyte::eval
