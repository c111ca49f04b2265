// Which waiting requests start to run.

#include <algorithm>
#include <functional>
#include <queue>
#include <tuple>

#include "scheduler/scheduler.h"

namespace halfbyte {
namespace {

// A cached prompt costs the chunk nothing, but looking it up takes time. A plan stops admitting a
// tenant's requests after about a million tokens in pages of 16.
constexpr int kMostPagesLookedUp = 1 << 16;

// While an older request waits, those that overtook it may hold one part in so many of their
// tenant's share.
constexpr int kOvertakingSlotParts = 2;
constexpr int kOvertakingPageParts = 4;

/// The rows that are ahead of the tenant's oldest waiting request.
std::int64_t rows_ahead(const Tenant& tenant) {
    std::int64_t rows = 0;
    for (const auto& [request, running] : tenant.admitted) {
        if (const int lacking = running->sequence.lacking();
            lacking > 1 && request < *tenant.by_age.begin()) {
            rows += lacking;
        }
    }
    return rows;
}

}  // namespace

/// The tenant with the fewest request slots goes next.
void Scheduler::admit_waiting() {
    if (const auto starved = waiting_.find(turn_.request);
        starved != waiting_.end() && is_starved(turn_.request) && !admit(starved->second, false)) {
        return;
    }

    using Place = std::tuple<int, std::uint64_t, Tenant*>;
    std::priority_queue<Place, std::vector<Place>, std::greater<>> queue;
    for (auto& [name, tenant] : tenants_) {
        if (!tenant.by_age.empty()) {
            queue.emplace(tenant.running(), tenant.last_admitted, &tenant);
        }
    }
    while (!queue.empty()) {
        Tenant& tenant = *std::get<Tenant*>(queue.top());
        queue.pop();
        if (free_slots_.empty() && victim_for_slot(tenant.running() + 1) == nullptr) {
            return;  // The tenants behind it have at least as many slots.
        }
        if (admit_next(tenant) && !tenant.by_age.empty()) {
            queue.emplace(tenant.running(), tenant.last_admitted, &tenant);
        }
    }
}

/// Returns whether a request has left the tenant's queue.
bool Scheduler::admit_next(Tenant& tenant) {
    // A tenant that was just preempted must not take back what it gave up.
    if (!running_.empty() &&
        (tenant.was_preempted || tenant.pages_looked_up > kMostPagesLookedUp)) {
        return false;
    }
    if (Waiting& shortest = waiting_.at(tenant.by_uncached.begin()->second);
        may_overtake(tenant, shortest) && admit(shortest, true)) {
        return true;
    }
    return rows_ahead(tenant) < options_.chunk_size &&
           admit(waiting_.at(*tenant.by_age.begin()), false);
}

/// A prompt may overtake one that is at least twice as long, if it would get rows at once.
bool Scheduler::may_overtake(const Tenant& tenant, const Waiting& waiting) const {
    const RequestId own = waiting.sequence.id();
    const RequestId oldest = *tenant.by_age.begin();
    if (own != oldest && waiting_.at(oldest).sequence.furthest() > 0) {
        return false;  // That one was preempted, and would lose its cached pages.
    }

    int longest_ahead = own == oldest ? 0 : waiting_.at(oldest).uncached;
    std::int64_t shorter_rows = 0;
    int overtaking_slots = 1;
    int overtaking_pages = pages_for(static_cast<int>(waiting.sequence.tokens().size()));

    for (const auto& [request, running] : tenant.admitted) {
        const int lacking = running->sequence.lacking();
        longest_ahead = std::max(longest_ahead, request < own ? lacking : 0);
        shorter_rows +=
            running->overtakes && 1 < lacking && lacking <= waiting.uncached ? lacking : 0;
        overtaking_slots += request > oldest ? 1 : 0;
        overtaking_pages += request > oldest ? running->pages.size() : 0;
    }

    const auto tenants = static_cast<int>(tenants_.size());
    const bool leaves_room =
        overtaking_slots <=
            std::max(options_.max_running / tenants, tenant.running() + 1) / kOvertakingSlotParts &&
        overtaking_pages <=
            std::max(options_.pages / tenants, tenant.pages()) / kOvertakingPageParts;
    return waiting.uncached <= longest_ahead / 2 && 2 * shorter_rows < options_.chunk_size &&
           (own == oldest || leaves_room);
}

/// Returns whether it has left its tenant's queue, to run or to wait for a shared prefix.
bool Scheduler::admit(Waiting& waiting, bool overtakes) {
    Tenant& tenant = *waiting.tenant;
    const RequestId request = waiting.sequence.id();
    const auto tokens = static_cast<int>(waiting.sequence.tokens().size());
    const ScopedTokens reusable = waiting.sequence.reusable();

    tenant.pages_looked_up += pages_for(tokens);
    PageTable pages = tree_.match(reusable);
    int cached_pages = pages.size();
    const int skipped_pages =
        options_.groups.empty()
            ? cached_pages
            : SideCache::resumable_pages(points_, cached_pages, prefixes_of(pages));
    if (!is_starved(request) && wait_to_share(waiting, skipped_pages)) {
        return true;
    }
    tree_.hold_saved(pages, reusable);
    if (!find_pages(waiting, pages, pages_for(tokens) - cached_pages)) {
        short_of_pages_ = true;
        return false;
    }
    if (free_slots_.empty()) {
        if (Running* victim = victim_for_slot(is_starved(request) ? 0 : tenant.running() + 1)) {
            preempt(*victim);
        }
    }
    if (free_slots_.empty()) {
        return false;
    }

    grow(pages, tokens);
    cached_pages = tree_.restore(pages, cached_pages, reusable);
    Running& running = running_
                           .emplace(request, Running{.sequence = dequeue(waiting),
                                                     .tenant = &tenant,
                                                     .request_slot = free_slots_.back(),
                                                     .pages = std::move(pages),
                                                     .published = cached_pages,
                                                     .overtakes = overtakes,
                                                     .rows = 1})
                           .first->second;
    running.sequence.start(resume(running));
    free_slots_.pop_back();
    tenant.admitted.emplace(request, &running);
    tenant.hold(running.pages);
    tenant.last_admitted = ++clock_;
    return true;
}

/// Returns the tokens that it skips. Past its resume point it computes its cached pages again, and
/// writes to them the bits that they have.
int Scheduler::resume(Running& running) {
    if (options_.groups.empty()) {
        return running.published * options_.page_size;
    }
    const Sequence& sequence = running.sequence;
    return running.side.emplace(side_settings_, points_, caches(sequence))
        .resume(running.published, sequence.prompt_length(), prefixes_of(running.pages));
}

/// If an older request is to compute its next page, it leaves the queue until their common
/// pages are cached. Only prompts count, since waiting for an output would take as long as
/// decoding.
bool Scheduler::wait_to_share(Waiting& waiting, int cached_pages) {
    const ScopedTokens own = waiting.sequence.reusable();
    const int page_size = options_.page_size;
    const int end = (cached_pages + 1) * page_size;

    for (const auto& [request, running] : waiting.tenant->admitted) {
        if (request > waiting.sequence.id()) {
            break;  // It would lose its place to all who came between.
        }
        const Sequence& other = running->sequence;
        // Pages that it has passed are of no use without a resume point, which it may yet leave.
        const int passed_all = running->side ? other.prompt_length() : end;
        if (other.computed() >= passed_all || other.prompt_length() < end ||
            other.text().scope != own.scope) {
            continue;
        }
        const auto differing =
            std::ranges::mismatch(own.tokens, other.tokens().first(other.prompt_length())).in1;
        const int common = static_cast<int>(differing - own.tokens.begin()) / page_size * page_size;
        if (common >= end && other.computed() < common) {
            if (running->side) {
                running->side->want_point(common);
            }
            waiting.tenant->dequeue(waiting);
            waiting.uncached = static_cast<int>(waiting.sequence.tokens().size()) - common;
            running->sharers.push_back({waiting.sequence.id(), common});
            return true;
        }
    }
    return false;
}

void Scheduler::wake_sharers(Running& running, int tokens) {
    std::erase_if(running.sharers, [&](const Running::Sharer& sharer) {
        const auto waiting = waiting_.find(sharer.request);
        if (sharer.tokens <= tokens && waiting != waiting_.end()) {
            waiting->second.tenant->enqueue(waiting->second);
        }
        return sharer.tokens <= tokens;
    });
}

}  // namespace halfbyte
