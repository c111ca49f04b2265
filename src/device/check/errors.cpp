#include "device/check/errors.h"

#include <cmath>
#include <cstring>

#include "base/error.h"

namespace halfbyte {

double product_error(WeightFormat format) {
    using enum WeightFormat;
    if (format == mxfp4 || format == nvfp4 || format == int8 || format == int4) {
        return kInt8Error;
    }
    return format == bf16 || format == fp8 ? kBf16Error : kFloatError;
}

double relative_error(const std::vector<float>& got, const std::vector<float>& wanted) {
    double error = 0;
    double size = 0;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
        error += std::pow(got.at(i) - wanted[i], 2);
        size += std::pow(wanted[i], 2);
    }
    return std::sqrt(error / size);
}

std::optional<std::string> excess_error(double error, double tolerance) {
    if (error <= tolerance) {
        return std::nullopt;
    }
    return fmt::format("the error is {:.2g}, and at most {:.2g} is allowed", error, tolerance);
}

bool ends_with_bits(const std::vector<float>& all, const std::vector<float>& last) {
    return last.size() <= all.size() && std::memcmp(&all[all.size() - last.size()], last.data(),
                                                    sizeof(float) * last.size()) == 0;
}

}  // namespace halfbyte
