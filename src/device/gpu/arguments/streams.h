#pragma once

// Hyper-connections, in two steps. First each block writes and projects a slice of the columns of
// all streams. Then a block adds up a row's slices, and finishes that row.

#include "device/gpu/arguments/light.h"

#define HALFBYTE_STREAMS_KERNELS(ALL, AMD, GFX950, GFX942, NVIDIA) \
    ALL(project_streams, PassStreams, project_streams)             \
    ALL(pass_streams, PassStreams, pass_streams)

namespace halfbyte::gpu {

inline constexpr int kStreamSliceWidth = 128;
inline constexpr int kMostStreamSlices = 64;

/// The rows that a block takes at once.
inline constexpr int kStreamTurnRows = 8;

/// A slice of a row leaves a sum for each logit, and after the most there can be, that of its
/// squares.
inline constexpr int kMostStreamLogits = op::kMostStreams + op::mixing_width(op::kMostStreams);
inline constexpr int kStreamSliceSums = 32;

struct PassStreams {
    op::WriteStreams write;  // optional
    Rows update;             // the write's, or else anything as large
    op::ReadStreams read;    // always has the streams
    Normalize norm;          // optional

    int slices = 0;
    int rows_of_block = 0;
    float* sums = nullptr;    // [row][slice][kStreamSliceSums]
    int* arrivals = nullptr;  // optional: of each row
};

}  // namespace halfbyte::gpu
