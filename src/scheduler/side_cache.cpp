#include "scheduler/side_cache.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"

namespace halfbyte {
namespace {

// A chat's next prompt may lack so many of this one's last tokens, which open the model's turn.
constexpr int kOpeningTokens = 8;

// A text that goes its own way within a long one resumes at most so far back, while there is room.
constexpr int kSpareInterval = 2048;

}  // namespace

SideCache::SideCache(const Settings& settings, ResumePoints& points, const Request& request,
                     bool leaves_points)
    : settings_(&settings),
      points_(&points),
      tenant_(request.tenant),
      leaves_points_(leaves_points && settings.groups.resume_points > 0),
      windows_(settings.groups.windows.size()) {
    const auto length = static_cast<int>(request.prompt.size());
    for (const int lacking : {1, kOpeningTokens}) {
        want_point(std::max(0, length - lacking) / settings.page_size * settings.page_size);
    }
}

bool SideCache::resume(PrefixId prefix, int position) {
    std::optional<ResumePoints::Pages> found = points_->use(prefix);
    if (!found) {
        return false;
    }
    for (std::size_t group = 0; group < windows_.size(); ++group) {
        Window& window = windows_[group];
        window.first = settings_->groups.windows[group].first_page(position);
        std::ranges::move((*found)[group], std::back_inserter(window.pages));
    }
    if (settings_->groups.has_states) {
        source_ = std::move(found->back().front());
    }
    held_ = position - settings_->replayed;
    return true;
}

void SideCache::plan(const Sequence& sequence, PlanEntry& entry) {
    plan_windows(entry);

    // A step whose masks are late is run again, and its sequence resumes for that.
    const int certain = entry.awaits_masks ? 0 : entry.end() - entry.start - entry.drafts;
    entry.state.settled = certain - (sequence.request().constraint ? settings_->replayed : 0);
    entry.state.held = settled_.empty() ? held_ : sequence.computed() + settled_.front();
    if (leaves_points_) {
        plan_points(entry);
    }

    // Whatever takes the snapshot's place does so in a step, and so after it has been copied.
    if (const std::optional<PageRef> source = std::exchange(source_, std::nullopt)) {
        entry.state.source = source->id();
    }
    settled_.push_back(entry.state.settled);
    awaits_masks_ = entry.awaits_masks;
    ++planned_steps_;
}

void SideCache::plan_windows(PlanEntry& entry) {
    for (int group = 0; group < std::ssize(windows_); ++group) {
        Window& window = windows_[group];
        const int end = divide_up(entry.reach(), settings_->groups.windows[group].page_size);
        while (window.end() < end) {
            std::optional<PageRef> page = points_->allocate(group);
            ensure(page.has_value(), "a window has pages for all the requests that may run");
            window.pages.push_back(std::move(*page));
        }

        WindowPatch& patch = entry.windows.emplace_back();
        patch.first = settings_->patches ? std::max(window.first, window.sent) : window.first;
        for (int index = patch.first; index < end; ++index) {
            patch.pages.push_back(window.pages[index - window.first].id());
        }
        window.sent = std::max(window.sent, end);
    }
}

/// Those that were asked for, and the last that the step may pass. That one serves a preemption,
/// and in the end the turn that goes on from this output.
void SideCache::plan_points(PlanEntry& entry) {
    const int page_size = settings_->page_size;
    const int after = entry.state.held + settings_->replayed;
    const int last = entry.start + entry.slack + entry.state.settled + settings_->replayed;
    const int last_page_end = last / page_size * page_size;
    const std::size_t first_new = pending_.size();
    const auto has_room = [&] { return pending_.size() - first_new < kSnapshotsOfEntry; };

    wanted_.erase(wanted_.begin(), wanted_.upper_bound(after));
    for (auto next = wanted_.upper_bound(last); next != wanted_.begin() && has_room();) {
        plan_point(*--next, /*lasting=*/true, entry);
    }
    if (last_page_end > after && !wanted_.contains(last_page_end) && has_room()) {
        plan_point(last_page_end, /*lasting=*/false, entry);
    }
}

void SideCache::plan_point(int position, bool lasting, PlanEntry& entry) {
    Pending pending = {position, lasting, planned_steps_};
    if (settings_->groups.has_states) {
        pending.snapshot = points_->allocate(state_group());
        if (!pending.snapshot) {
            return;
        }
        entry.state.snapshots.push_back({position - settings_->replayed, pending.snapshot->id()});
    }
    pending_.push_back(std::move(pending));
}

void SideCache::commit(int start, int computed, int cached_pages, FindPrefix find_prefix) {
    const std::int64_t step = planned_steps_ - std::ssize(settled_);
    held_ = start + settled_.front();
    settled_.pop_front();

    const int passed = held_ + settings_->replayed;
    const int complete = std::min(computed, cached_pages * settings_->page_size);
    std::ranges::stable_sort(pending_, {}, &Pending::position);
    for (auto next = pending_.begin(); next != pending_.end();) {
        const bool has_run = next->step <= step;
        const bool was_missed = has_run && next->position > passed;  // Drafts were rejected.
        const bool is_ready = has_run && !was_missed && next->position <= complete;
        if (is_ready) {
            leave_point(*next, find_prefix(next->position / settings_->page_size));
        }
        next = is_ready || was_missed ? pending_.erase(next) : next + 1;
    }

    for (std::size_t group = 0; group < windows_.size(); ++group) {
        const int first = settings_->groups.windows[group].first_page(std::min(passed, computed));
        for (Window& window = windows_[group]; window.first < first; ++window.first) {
            window.pages.pop_front();
        }
    }
}

void SideCache::leave_point(Pending& pending, PrefixId prefix) {
    ResumePoints::Pages pages(points_->groups());
    for (int group = 0; group < std::ssize(windows_); ++group) {
        const WindowGroup& sizes = settings_->groups.windows[group];
        const Window& window = windows_[group];
        for (int index = sizes.first_page(pending.position);
             index < pending.position / sizes.page_size; ++index) {
            pages[group].push_back(points_->share(group, window.pages[index - window.first]));
        }
    }
    if (pending.snapshot) {
        pages.back().push_back(std::move(*pending.snapshot));
    }

    points_->supersede(last_point_.prefix,
                       last_point_.position / kSpareInterval < pending.position / kSpareInterval);
    points_->add(prefix, std::move(pages), pending.lasting, tenant_);
    last_point_ = {prefix, pending.position};
}

}  // namespace halfbyte
