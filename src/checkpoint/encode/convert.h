#pragma once

#include "base/stored_matrix.h"
#include "checkpoint/encode/encoders.h"

namespace halfbyte {

/// The shape in a format that we write.
MatrixShape in_format(const MatrixShape& shape, WeightFormat format);

/// The same matrix, whose reads fail on NaN or infinity, naming the tensor and the place.
StoredMatrix checked(const StoredMatrix& source);

/// A matrix that is checked and rounded to `format` as it is read. Reads of FP8 must start at a
/// multiple of `kFp8Block` rows, and end at one or with the matrix.
StoredMatrix converted(const StoredMatrix& source, WeightFormat format, ScaleRule rule);

}  // namespace halfbyte
