#pragma once

#include "base/function_ref.h"
#include "device/cpu/thread_pool.h"
#include "toolkit/quantize/partial_output.h"

namespace halfbyte {

/// Reads a matrix a band at a time, on every thread, into the tensors that are planned for it.
/// Any FP8 scales must cover whole squares of `kFp8Block`. `on_rows` hears of each band.
void write_matrix(const StoredMatrix& matrix, const PlannedMatrix& planned,
                  const PartialOutput& output, ThreadPool& pool,
                  FunctionRef<void(int rows)> on_rows);

}  // namespace halfbyte
