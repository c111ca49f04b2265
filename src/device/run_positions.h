#pragma once

#include "device/recurrent_ops.h"

namespace halfbyte {

/// A run, once the position of its first row is known. Its tokens are those from `run.held`.
struct RunPositions {
    op::Run run;
    int start = 0;

    constexpr int end() const { return start + run.rows; }
    constexpr int row(int position) const { return run.first_row + position - start; }

    /// Where the state is left.
    constexpr int settled() const { return start + run.settled; }

    constexpr bool makes(const op::Snapshot& snapshot) const {
        return snapshot.position >= run.held && snapshot.position <= settled();
    }

    /// The next position at which the state is saved, or else the end.
    constexpr int stop_after(int position) const {
        int stop = position < settled() ? settled() : end();
        for (const op::Snapshot& snapshot : run.snapshots) {
            if (makes(snapshot) && snapshot.position > position && snapshot.position < stop) {
                stop = snapshot.position;
            }
        }
        return stop;
    }
};

}  // namespace halfbyte
