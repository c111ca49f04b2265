#pragma once

#include <memory>

#include "base/stored_matrix.h"

namespace halfbyte {

/// Any number of weights of one shape, which cost little more to make than to copy.
class RandomMatrices {
public:
    explicit RandomMatrices(const MatrixShape& shape);

    /// Each differs from the last.
    StoredMatrix next();

    std::size_t bytes_each() const { return shape_.rows * shape_.row_bytes(); }

private:
    MatrixShape shape_;
    std::shared_ptr<const MatrixBand> rows_;  // every matrix goes round these
    int made_ = 0;
};

}  // namespace halfbyte
