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

// For each prompt that is being read, a plan looks at so many more of the queue's.
constexpr int kMostCompared = 64;

/// How many of `text`'s tokens, in whole pages, the other's prompt starts with.
int common_tokens(const ScopedTokens& text, const Sequence& other, int page_size) {
    if (other.text().scope != text.scope) {
        return 0;
    }
    const auto differing = std::ranges::mismatch(text.tokens, other.request().prompt).in1;
    return static_cast<int>(differing - text.tokens.begin()) / page_size * page_size;
}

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
    const std::vector<PrefixId> saved = tree_.hold_saved(pages, reusable);
    const int cached_tokens = (pages.size() + static_cast<int>(saved.size())) * options_.page_size;
    const Skipped skipped = find_skipped(pages, pages.size(), saved);
    if (!is_starved(request) && wait_to_share(waiting, skipped.pages)) {
        return true;
    }

    // What it computes again goes to pages of its own, so that no fault of its reaches others.
    pages.truncate(skipped.pages);
    const int held = pages.size();
    if (!find_pages(waiting, pages, pages_for(tokens) - held)) {
        short_of_pages_ = true;
        return false;
    }
    if (!find_slot(waiting)) {
        return false;
    }

    const int position = skipped.pages * options_.page_size;
    std::optional<SideCache> side;
    if (!options_.groups.empty()) {
        side.emplace(side_settings_, points_, waiting.sequence.request(), caches(waiting.sequence));
        side->want_point(cached_tokens);  // Texts part here, so others may too.
    }
    const bool has_point = !side || position == 0 || side->resume(skipped.prefix, position);
    grow(pages, tokens);
    const int published = tree_.restore(pages, held, reusable.first(position));
    if (side && (!has_point || published < skipped.pages)) {
        // Making room has pushed the point or a page out of host memory, so it will skip less.
        side.reset();
        pages.truncate(0);
        return admit(waiting, overtakes);
    }

    Running& running = running_
                           .emplace(request, Running{.sequence = dequeue(waiting),
                                                     .tenant = &tenant,
                                                     .request_slot = free_slots_.back(),
                                                     .pages = std::move(pages),
                                                     .published = published,
                                                     .overtakes = overtakes,
                                                     .side = std::move(side),
                                                     .rows = 1})
                           .first->second;
    running.sequence.start(published * options_.page_size);
    free_slots_.pop_back();
    tenant.admitted.emplace(request, &running);
    tenant.hold(running.pages);
    tenant.last_admitted = ++clock_;
    return true;
}

/// Among the table's first `cached` pages, and those `saved` in host memory that follow them.
Scheduler::Skipped Scheduler::find_skipped(const PageTable& table, int cached,
                                           std::span<const PrefixId> saved) const {
    for (int pages = cached + static_cast<int>(saved.size()); pages > 0; --pages) {
        const PrefixId prefix =
            pages > cached ? saved[pages - cached - 1] : tree_.id_of(table[pages - 1]);
        if (can_resume(prefix)) {
            return {pages, prefix};
        }
    }
    return {};
}

/// Returns whether a request slot is free now.
bool Scheduler::find_slot(const Waiting& waiting) {
    if (free_slots_.empty()) {
        const int spared = is_starved(waiting.sequence.id()) ? 0 : waiting.tenant->running() + 1;
        if (Running* victim = victim_for_slot(spared)) {
            preempt(*victim);
        }
    }
    return !free_slots_.empty();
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
        if (other.computed() >= passed_all || other.prompt_length() < end) {
            continue;
        }
        const int common = common_tokens(own, other, page_size);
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

/// The queue waits until a long prompt is nearly read, which is too late to ask it for a resume
/// point. So it looks for those who will want one.
void Scheduler::foresee_sharers() {
    for (auto& [request, running] : running_) {
        const Sequence& sequence = running.sequence;
        const int page_size = options_.page_size;
        const int next_page = std::max(sequence.planned() / page_size, running.published);
        const ScopedTokens prompt = sequence.text().first(sequence.prompt_length());
        if (!running.side || next_page >= prompt.full_pages(page_size)) {
            continue;
        }

        const std::set<RequestId>& queue = running.tenant->by_age;
        auto next = queue.upper_bound(running.last_compared);
        for (int count = 0; next != queue.end() && count < kMostCompared; ++next, ++count) {
            running.last_compared = *next;
            const ScopedTokens text = waiting_.at(*next).sequence.reusable();
            if (next_page < text.full_pages(page_size) &&
                text.page(next_page, page_size) == prompt.page(next_page, page_size)) {
                running.side->want_point(common_tokens(text, sequence, page_size));
            }
        }
    }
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
