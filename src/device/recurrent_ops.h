#pragma once

// Linear attention, which keeps a state for each sequence instead of keys for each token.

#include <array>

#include "device/tensor.h"

namespace halfbyte::op {

inline constexpr int kNoSnapshot = -1;
inline constexpr int kSnapshotsOfRun = 4;

/// A copy of a state, as it is once it has taken in the tokens before `position`.
struct Snapshot {
    int position = kNoSnapshot;
    int state = 0;
};

/// The consecutive rows of one sequence.
///
/// A state cannot be cut back, so it takes in only the rows that are certain. The inputs of the
/// others, such as drafts, are kept beside it, and the next run begins with those that were
/// accepted.
struct Run {
    int first_row = 0;
    int rows = 0;  // 0 for a run that only fills the list
    int state = 0;

    int held = 0;     // the tokens that the state has taken in. With none, it counts as zeros
    int settled = 0;  // it is left after so many of the rows, or before them if this is negative

    /// Each is made if its position is from `held` to where the state is left, both included.
    std::array<Snapshot, kSnapshotsOfRun> snapshots;
};

/// Each column passes a causal convolution and SiLU.
struct Convolved {
    Floats input;
    Floats taps;  // a row for each, the oldest token's first, as wide as all heads
};

/// The gated delta rule. Queries and keys are convolved and scaled to unit length, and queries then
/// by 1/sqrt(width). Each key head serves consecutive value heads. For each token, a head's state
/// S, [key][value], decays, and then
///
///     S += key * (sigmoid(strength) * (value - key . S))
///     output = query . S
///
/// Every token takes the same arithmetic, so no result depends on how the runs are cut. Rows that
/// are in no run are not written. No two runs touch the same state, their snapshots included.
struct DeltaRule {
    static constexpr float kLengthEpsilon = 1e-6F;  // under the root

    Ints positions;
    Tensor<Run> runs;

    Convolved queries;
    Convolved keys;
    Convolved values;
    Floats strengths;  // a column for each value head

    // With x = decay + bias and rate = exp(log rate), S is multiplied by the exponential of
    // -rate * softplus(x), or with a `floor` below 0, of floor * sigmoid(rate * x).
    Floats decays;  // a column for each value head, or for each of its key's columns
    Floats decay_bias;
    Floats log_rates;  // a column for each value head
    float floor = 0;

    // A row for each state, in float32. The order within `matrices` is the back end's own.
    Floats matrices;

    /// The inputs of the last tokens, with position p in head p % heads: its query, key, value,
    /// decay and strength, end to end. A run leaves those that the convolution needs before where
    /// the state is left, and all after that. A snapshot gets the former. There are heads enough
    /// for that, and each is aligned to 16 bytes.
    Floats recent;

    Floats output;
};

}  // namespace halfbyte::op
