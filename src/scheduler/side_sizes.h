#pragma once

// The room that the scheduler's plans need in the windows and beside a state.

#include <algorithm>
#include <cstdint>

#include "base/cache_groups.h"
#include "scheduler/speculation.h"

namespace halfbyte {

struct StepLimits {
    int max_running = 0;
    int chunk_size = 0;
    int context_length = 0;
    int steps_in_flight = 1;
    int drafts = 0;  // for a sequence in a step
};

/// So many that no request ever lacks one, and no resume point is evicted for one.
inline std::int64_t pages_of_window(const WindowGroup& window, const StepLimits& limits,
                                    int resume_points) {
    // Those behind the state, those of two steps, and those that the second of them drafts.
    const int decode_rows = 4 * (1 + limits.drafts);
    const std::int64_t to_run =
        std::min(window.pages_to_run(), divide_up(limits.context_length, window.page_size)) +
        divide_up(decode_rows, window.page_size);
    return limits.max_running * to_run +
           limits.steps_in_flight * divide_up(limits.chunk_size, window.page_size) +
           std::int64_t{resume_points} * window.pages_to_resume();
}

/// The most rows of a step that its state does not take in: the drafts, a row whose masks may be
/// late, and the one that MTP then runs again.
inline int unsettled_rows(const Speculation& speculation, bool plans_ahead) {
    return speculation.depth + (plans_ahead ? 1 : 0) +
           (speculation.method == DraftMethod::mtp ? 1 : 0);
}

}  // namespace halfbyte
