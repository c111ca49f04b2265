#pragma once

// What a sequence keeps besides its main pages, which last as long as it does. The model says what
// it needs, the runner sizes it, and the scheduler hands it out.

#include <algorithm>
#include <vector>

#include "base/rounding.h"

namespace halfbyte {

/// How far back a row reads: `reach` tokens before the last multiple of `period`.
struct Lifetime {
    int reach = 0;
    int period = 1;

    int first_needed(int position) const {
        return std::max(0, position - position % period - reach);
    }

    bool operator==(const Lifetime& other) const = default;
};

/// Caches that hold only recent tokens, in pages of their own.
struct WindowGroup {
    Lifetime lifetime;
    int page_size = 0;  // divides that of the main pages
    int pages = 0;

    int first_page(int position) const { return lifetime.first_needed(position) / page_size; }

    /// The most pages that a sequence needs to go on from the end of a main page.
    int pages_to_resume() const { return divide_up(lifetime.reach, page_size); }

    /// The most that it holds, less those that the rows of its steps fill whole.
    int pages_to_run() const {
        return divide_up(lifetime.reach + lifetime.period - 1, page_size) + 2;
    }
};

struct CacheGroups {
    std::vector<WindowGroup> windows;

    bool has_states = false;  // recurrent ones: one for each request slot, and the snapshots

    /// How many places can be kept from which a cached prefix may be resumed. Each has a snapshot,
    /// and some pages of each window.
    int resume_points = 0;
    int host_resume_points = 0;

    bool empty() const { return windows.empty() && !has_states; }

    /// The most that a resume point has of a group. The snapshots come after the windows.
    int pages_of_point(int group) const {
        return group < std::ssize(windows) ? windows[group].pages_to_resume() : 1;
    }
};

}  // namespace halfbyte
