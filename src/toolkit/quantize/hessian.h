#pragma once

#include <vector>

#include "toolkit/quantize/float_grid.h"

namespace halfbyte {

/// How errors in a matrix's columns add up in its outputs, for the inputs that it was seen to get.
/// With e[i] the error in column order[i], the loss is a weighted sum over i of
/// (e[i] + sum over j > i of carry[i][j] * e[j]) squared.
struct ErrorModel {
    std::vector<float> importance;  // the weight of each column's term
    std::vector<int> order;         // the columns, from the smallest inputs to the largest
    FloatGrid carry;
};

/// The sum of x times x transposed over a matrix's inputs x.
class Hessian {
public:
    Hessian(int width, const Compute& compute) : compute_(compute), sums_(width, width) {}

    /// Whole rows, each counted as if multiplied by its weight.
    void add(std::span<const float> inputs, std::span<const float> weights);

    bool is_finite() const;

    /// Correlations count for less the fewer inputs there were.
    ErrorModel into_error_model() &&;

private:
    Compute compute_;
    FloatGrid sums_;  // on and above the diagonal
    std::size_t count_ = 0;
};

}  // namespace halfbyte
