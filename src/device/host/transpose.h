#pragma once

#include "base/stored_matrix.h"

namespace halfbyte {

/// The transposed matrix in `format`, which is f32 or bf16.
StoredMatrix transpose(const StoredMatrix& stored, WeightFormat format);

}  // namespace halfbyte
