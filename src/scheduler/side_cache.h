#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "scheduler/resume_points.h"
#include "scheduler/sequence.h"

namespace halfbyte {

/// What a running sequence holds besides its main pages: the pages of its windows, and its state.
/// It also leaves resume points behind.
class SideCache {
public:
    struct Settings {
        CacheGroups groups;
        int page_size = 0;     // of the main pages
        int replayed = 0;      // tokens that a sequence runs again when it resumes
        bool patches = false;  // plans leave out the pages that the executor has already
    };

    /// Names the prefix that ends with so many of the sequence's cached pages.
    using FindPrefix = FunctionRef<PrefixId(int pages)>;

    /// The settings and the points must outlive it.
    SideCache(const Settings& settings, ResumePoints& points, const Request& request,
              bool leaves_points);

    /// Starts from the point at the end of `prefix`. False if that was lost on its way here.
    bool resume(PrefixId prefix, int position);

    /// Another request will want to resume at the end of this page.
    void want_point(int position) { wanted_.insert(position); }

    /// A plan must say where the state stands, which all but the last step in flight decide. And a
    /// state must not pass rows that may yet be discarded.
    bool must_wait() const { return settled_.size() > 1 || awaits_masks_; }

    /// Completes the entry that `sequence` has just planned.
    void plan(const Sequence& sequence, PlanEntry& entry);

    /// The oldest step in flight has its masks, or is discarded.
    void note_masks() { awaits_masks_ = false; }

    /// Follows the oldest step in flight, whose first row was at `start`. The sequence then has KV
    /// for `computed` tokens, and so many of its pages are cached.
    void commit(int start, int computed, int cached_pages, FindPrefix find_prefix);

private:
    struct Window {
        int first = 0;  // the place in the table of the first of `pages`
        std::deque<PageRef> pages;
        int sent = 0;  // the executor has the table up to here

        int end() const { return first + static_cast<int>(pages.size()); }
    };

    /// A resume point, from when it is planned until its page is cached.
    struct Pending {
        int position;
        bool lasting;
        std::int64_t step;
        std::optional<PageRef> snapshot;
    };

    struct Passed {
        PrefixId prefix = PrefixId::none;
        int position = 0;
    };

    int state_group() const { return points_->groups() - 1; }
    void plan_windows(PlanEntry& entry);
    void plan_points(PlanEntry& entry);
    void plan_point(int position, bool lasting, PlanEntry& entry);
    void leave_point(Pending& pending, PrefixId prefix);

    const Settings* settings_;
    ResumePoints* points_;
    std::string tenant_;
    bool leaves_points_;
    std::vector<Window> windows_;

    std::optional<PageRef> source_;  // the snapshot to start from, until a plan has it
    int held_ = 0;                   // by the state, after the steps that have committed
    std::deque<int> settled_;        // of each step in flight
    std::int64_t planned_steps_ = 0;
    bool awaits_masks_ = false;

    std::set<int> wanted_;
    std::vector<Pending> pending_;
    Passed last_point_;
};

}  // namespace halfbyte
