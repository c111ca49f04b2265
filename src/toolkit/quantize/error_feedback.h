#pragma once

#include "base/stored_matrix.h"
#include "toolkit/quantize/hessian.h"

namespace halfbyte {

/// Rounds to MXFP4 a column at a time, the largest inputs first, and lets each column make up for
/// the errors so far. This is GPTQ, in the form that needs no inverse. The result refers to
/// `model`.
StoredMatrix with_error_feedback(const StoredMatrix& source, const ErrorModel& model,
                                 const Kernels& kernels);

/// Reads of that matrix are quickest in multiples of this many rows.
inline constexpr int kFeedbackRows = 64;

}  // namespace halfbyte
