#include "toolkit/eval/estimate.h"

#include "base/json_fields.h"

namespace halfbyte::eval {

std::string format_estimate(const Estimate& estimate) {
    return fmt::format("{:.3f} ({:.3f} to {:.3f})", estimate.value, estimate.low, estimate.high);
}

std::string format_difference(const Estimate& estimate) {
    return fmt::format("{:+.3f} ({:+.3f} to {:+.3f})", estimate.value, estimate.low, estimate.high);
}

void to_json(Json& json, const Estimate& estimate) {
    json = {{"value", estimate.value}, {"low", estimate.low}, {"high", estimate.high}};
}

void from_json(const Json& json, Estimate& estimate) {
    estimate = {field<double>(json, "value"), field<double>(json, "low"),
                field<double>(json, "high")};
}

}  // namespace halfbyte::eval
