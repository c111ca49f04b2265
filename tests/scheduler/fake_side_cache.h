#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "scheduler/scheduler.h"
#include "scheduler/side_sizes.h"

namespace halfbyte {

/// The pages of one cache group, on the device and in host memory.
template <class Slot>
class FakePages {
public:
    FakePages(int page_size, int pages, int host_pages, const Slot& empty = {})
        : page_size_(page_size),
          device_(pages * page_size, empty),
          host_(host_pages * page_size, empty) {}

    Slot& at(PageId page, int position = 0) {
        return device_.at(static_cast<int>(page) * page_size_ + position % page_size_);
    }

    void move(const PageMove& move) {
        for (int index = 0; index < page_size_; ++index) {
            Slot& saved = host_.at(move.place * page_size_ + index);
            (move.to_host ? saved : at(move.page, index)) =
                move.to_host ? at(move.page, index) : saved;
        }
    }

private:
    int page_size_;
    std::vector<Slot> device_;
    std::vector<Slot> host_;
};

/// The windows and the recurrent state of `FakeModel`, as the device's operations define them.
/// Whatever stands for a position is the hash of the tokens up to there, and all is checked.
class FakeSideCache {
public:
    FakeSideCache(const SchedulerOptions& options, bool plans_ahead)
        : groups_(options.groups),
          has_mtp_(options.speculation.method == DraftMethod::mtp),
          unsettled_rows_(unsettled_rows(options.speculation, plans_ahead)),
          empty_{.recent = std::vector<std::uint64_t>(kConvolved + unsettled_rows_)},
          states_(options.max_running, empty_),
          snapshots_(1, groups_.resume_points, groups_.host_resume_points, empty_) {
        for (const WindowGroup& window : groups_.windows) {
            windows_.emplace_back(window.page_size, window.pages,
                                  groups_.host_resume_points * window.pages_to_resume());
        }
    }

    void move(const PageMove& move) {
        if (move.group <= std::ssize(windows_)) {
            windows_.at(move.group - 1).move(move);
        } else {
            snapshots_.move(move);
        }
    }

    /// After the moves, and before any row.
    void start_step(const StepPlan& plan) {
        uses_.clear();
        for (const PlanEntry& entry : plan.entries) {
            if (entry.state.source) {
                states_.at(entry.request_slot) = snapshots_.at(*entry.state.source);
            }
        }
    }

    /// `hashes` has one for each position up to the last row's.
    void run(const PlanEntry& entry, std::span<const std::uint64_t> hashes) {
        for (int group = 0; group < std::ssize(windows_); ++group) {
            run_window(entry, group, hashes);
        }
        if (groups_.has_states) {
            run_state(entry, hashes);
        }
    }

    /// What a step of drafting writes is of no use later.
    void draft(const PlanEntry& entry, int position) {
        for (int group = 0; group < std::ssize(windows_); ++group) {
            write(entry, group, position) = {};
        }
    }

    void ruin(const PlanEntry& entry) {
        for (int position = first_written(entry); position < entry.end(); ++position) {
            draft(entry, position);
        }
        states_.at(entry.request_slot) = empty_;
        for (const StatePlan::Snapshot& snapshot : entry.state.snapshots) {
            snapshots_.at(snapshot.page) = empty_;
        }
    }

private:
    static constexpr int kConvolved = 2;  // earlier tokens whose inputs a row of the state reads

    struct Slot {
        std::uint64_t hash = 0;
        std::uint64_t mtp_hash = 0;
    };

    struct State {
        std::uint64_t hash = 0;
        std::vector<std::uint64_t> recent;  // a ring

        std::uint64_t& input(int position) { return recent[position % recent.size()]; }
    };

    struct Use {
        RequestId request;
        bool writes;
    };

    static int first_written(const PlanEntry& entry) {
        return entry.start + (entry.replays ? 1 : 0);
    }

    /// The rows of a step run in no order, so only those that read may share a page.
    Slot& use(const PlanEntry& entry, int group, int position, bool writes) {
        const WindowPatch& table = entry.windows.at(group);
        const PageId page =
            table.pages.at(position / groups_.windows[group].page_size - table.first);
        const Use& first = uses_.try_emplace({group, page}, entry.request, writes).first->second;
        if (first.request != entry.request && (writes || first.writes)) {
            ADD_FAILURE() << "two requests of a step use a window's page, and one writes it";
        }
        return windows_[group].at(page, position);
    }

    Slot& write(const PlanEntry& entry, int group, int position) {
        return use(entry, group, position, /*writes=*/true);
    }

    void run_window(const PlanEntry& entry, int group, std::span<const std::uint64_t> hashes) {
        for (int position = first_written(entry); position < entry.end(); ++position) {
            write(entry, group, position).hash = hashes[position];
        }
        for (int position = entry.end() - entry.mtp_entries; position < entry.end(); ++position) {
            write(entry, group, position).mtp_hash = hashes[position];
        }

        // A lifetime counts from the first row that stores anything.
        for (int position = groups_.windows[group].lifetime.first_needed(first_written(entry));
             position < entry.end(); ++position) {
            const Slot& read = use(entry, group, position, /*writes=*/false);
            if (read.hash != hashes[position] ||
                (has_mtp_ && position > 0 && read.mtp_hash != read.hash)) {
                FAIL() << "window " << group << " has lost position " << position;
            }
        }
    }

    void run_state(const PlanEntry& entry, std::span<const std::uint64_t> hashes) {
        State& state = states_.at(entry.request_slot);
        const int held = entry.state.held;
        const int settled = entry.start + entry.state.settled;
        ASSERT_TRUE(0 <= held && held <= std::min(entry.start, settled) && settled <= entry.end());
        ASSERT_LE(entry.end() - settled, unsettled_rows_);
        ASSERT_LE(std::ssize(entry.state.snapshots), kSnapshotsOfEntry);
        ASSERT_TRUE(held == 0 || state.hash == hashes[held - 1]) << "the state is not at " << held;
        for (int position = std::max(0, held - kConvolved); position < entry.start; ++position) {
            ASSERT_EQ(state.input(position), hashes[position]) << "lost input " << position;
        }

        const auto state_at = [&](int position, int end) {
            State made = empty_;
            made.hash = position > 0 ? hashes[position - 1] : 0;
            for (int kept = std::max(0, position - kConvolved); kept < end; ++kept) {
                made.input(kept) = hashes[kept];
            }
            return made;
        };
        for (const auto& [position, page] : entry.state.snapshots) {
            if (held <= position && position <= settled) {
                snapshots_.at(page) = state_at(position, position);
            }
        }
        state = state_at(settled, entry.end());
    }

    CacheGroups groups_;
    bool has_mtp_;
    int unsettled_rows_;
    State empty_;

    std::vector<FakePages<Slot>> windows_;
    std::vector<State> states_;  // of the request slots
    FakePages<State> snapshots_;
    std::map<std::pair<int, PageId>, Use> uses_;  // the first in this step, by group and page
};

/// Gives the windows as many pages as a runner would.
inline SchedulerOptions with_window_pages(SchedulerOptions options, int steps_in_flight) {
    const StepLimits limits = {.max_running = options.max_running,
                               .chunk_size = options.chunk_size,
                               .context_length = options.pages * options.page_size,
                               .steps_in_flight = steps_in_flight,
                               .drafts = options.speculation.depth};
    for (WindowGroup& window : options.groups.windows) {
        window.pages =
            static_cast<int>(pages_of_window(window, limits, options.groups.resume_points));
    }
    return options;
}

}  // namespace halfbyte
