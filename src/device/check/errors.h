#pragma once

// How far a back end's results may be from the reference's.

#include <optional>
#include <string>
#include <vector>

#include "base/stored_matrix.h"

namespace halfbyte {

inline constexpr double kFloatError = 1e-5;
inline constexpr double kBf16Error = 4e-3;  // some CPUs round the activations to BF16
inline constexpr double kInt8Error = 8e-3;

/// The tolerance for one product with weights in this format.
double product_error(WeightFormat format);

/// The RMS of the error, relative to that of `wanted`.
double relative_error(const std::vector<float>& got, const std::vector<float>& wanted);

/// In words, if the error is too large or is not a number.
std::optional<std::string> excess_error(double error, double tolerance);

bool ends_with_bits(const std::vector<float>& all, const std::vector<float>& last);

}  // namespace halfbyte
