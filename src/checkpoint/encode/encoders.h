#pragma once

// The inner loops of quantization, compiled once for each instruction set. All give the same bytes.

#include <vector>

#include "base/stored_matrix.h"

namespace halfbyte {

/// How an MXFP4 block's scale is chosen.
enum class ScaleRule {
    even,         // from the largest magnitude, as Quark does
    least_error,  // the one with the least squared error
};

/// FP8 has one scale for a square of this side.
inline constexpr int kFp8Block = 128;

struct Encoder {
    const char* name = nullptr;

    bool (*is_finite)(const MatrixBand& band) = nullptr;

    /// Fills `to`, which is sized already, as MXFP4, int8, FP8 or BF16. FP8's squares start at the
    /// band's first row.
    void (*encode)(const MatrixBand& from, ScaleRule rule, MatrixBand& to) = nullptr;
};

/// Those that this CPU can run, fastest first.
const std::vector<Encoder>& usable_encoders();

}  // namespace halfbyte
