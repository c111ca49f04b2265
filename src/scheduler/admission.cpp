// Who gets a request slot and pages, and who gives them up.

#include <algorithm>
#include <functional>
#include <limits>
#include <queue>
#include <tuple>
#include <unordered_map>

#include "scheduler/scheduler.h"

namespace halfbyte {
namespace {

// A turn is this many steps, and those that reading the request again would take. A request waits
// for several turns before it takes one, so that the others lose little time to it.
constexpr int kLeastTurn = 16;
constexpr int kTurnsOfPatience = 4;

// A cached prompt costs the chunk nothing, but looking it up takes time. A plan stops admitting a
// tenant's requests after about a million tokens in pages of 16.
constexpr int kMostPagesLookedUp = 1 << 16;

// What those who passed may hold of their tenant's share, while the one that they passed waits
constexpr int kPassersSlotParts = 2;
constexpr int kPassersPageParts = 4;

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

// Those who run

void Scheduler::settle_leaving() {
    for (const RequestId request : std::set(leaving_)) {
        preempt(running_.at(request));
    }
}

/// When pages run out, the tenant that has the most gives up its youngest request.
void Scheduler::grow_running() {
    for (auto next = running_.begin(); next != running_.end();) {
        const RequestId request = next->first;
        Running& running = next->second;
        const Sequence& sequence = running.sequence;
        if (running.leaving || running.voided) {
            ++next;
        } else if (grow(running, sequence.planned() + sequence.slack() + sequence.lacking())) {
            running.rows = 1;
            ++next;
        } else {
            short_of_pages_ = true;
            const std::vector<Running*> victims = pages_to_take(available_pages() + 1, 0);
            for (Running* victim : victims) {
                preempt(*victim);
            }
            next = victims.empty() ? std::next(next) : running_.lower_bound(request);
        }
    }
}

// Those who wait

/// The tenant with the fewest request slots goes next.
void Scheduler::admit_waiting() {
    if (const auto due = waiting_.find(turn_.request);
        due != waiting_.end() && is_due(turn_.request) && !admit(due->second, false)) {
        return;
    }

    using Place = std::tuple<int, std::uint64_t, Tenant*>;
    std::priority_queue<Place, std::vector<Place>, std::greater<>> line;
    for (auto& [name, tenant] : tenants_) {
        if (!tenant.by_age.empty()) {
            line.emplace(tenant.request_slots(), tenant.last_admitted, &tenant);
        }
    }
    while (!line.empty()) {
        Tenant& tenant = *std::get<Tenant*>(line.top());
        line.pop();
        if (free_request_slots_.empty() && slot_to_take(tenant.request_slots() + 1) == nullptr) {
            return;  // Those behind it have as many.
        }
        if (admit_next(tenant) && !tenant.by_age.empty()) {
            line.emplace(tenant.request_slots(), tenant.last_admitted, &tenant);
        }
    }
}

/// Whether a request has left the tenant's line.
bool Scheduler::admit_next(Tenant& tenant) {
    // What it gave up is for others.
    if (!running_.empty() &&
        (tenant.was_preempted || tenant.pages_looked_up > kMostPagesLookedUp)) {
        return false;
    }
    if (Waiting& shortest = waiting_.at(tenant.by_unread.begin()->second);
        may_pass(tenant, shortest) && admit(shortest, true)) {
        return true;
    }
    return rows_ahead(tenant) < options_.chunk_size &&
           admit(waiting_.at(*tenant.by_age.begin()), false);
}

/// It must be at most half as long as a prompt ahead of it, and get rows at once.
bool Scheduler::may_pass(const Tenant& tenant, const Waiting& waiting) const {
    const RequestId own = waiting.sequence.id();
    const RequestId oldest = *tenant.by_age.begin();
    if (own != oldest && waiting_.at(oldest).sequence.furthest() > 0) {
        return false;  // That one was preempted, and would lose its cached pages.
    }

    int longest_ahead = own == oldest ? 0 : waiting_.at(oldest).unread;
    std::int64_t shorter_rows = 0;
    int passers_slots = 1;
    int passers_pages = pages_for(static_cast<int>(waiting.sequence.tokens().size()));

    for (const auto& [request, running] : tenant.admitted) {
        const int lacking = running->sequence.lacking();
        longest_ahead = std::max(longest_ahead, request < own ? lacking : 0);
        shorter_rows += running->passes && 1 < lacking && lacking <= waiting.unread ? lacking : 0;
        passers_slots += request > oldest ? 1 : 0;
        passers_pages += request > oldest ? running->pages.size() : 0;
    }

    const auto tenants = static_cast<int>(tenants_.size());
    const bool leaves_room =
        passers_slots <= std::max(options_.max_running / tenants, tenant.request_slots() + 1) /
                             kPassersSlotParts &&
        passers_pages <= std::max(options_.pages / tenants, tenant.pages()) / kPassersPageParts;
    return waiting.unread <= longest_ahead / 2 && 2 * shorter_rows < options_.chunk_size &&
           (own == oldest || leaves_room);
}

/// Whether it has left its tenant's line, to run or to wait for pages that are being filled.
bool Scheduler::admit(Waiting& waiting, bool passes) {
    Tenant& tenant = *waiting.tenant;
    const RequestId request = waiting.sequence.id();
    const auto tokens = static_cast<int>(waiting.sequence.tokens().size());
    const ScopedTokens reusable = waiting.sequence.reusable();

    tenant.pages_looked_up += pages_for(tokens);
    PageTable pages = tree_.match(reusable);
    int cached_pages = pages.size();
    if (!is_due(request) && wait_to_share(waiting, cached_pages)) {
        return true;
    }
    tree_.hold_saved(pages, reusable);
    if (!find_pages(waiting, pages, pages_for(tokens) - cached_pages)) {
        short_of_pages_ = true;
        return false;
    }
    if (free_request_slots_.empty()) {
        if (Running* victim = slot_to_take(is_due(request) ? 0 : tenant.request_slots() + 1)) {
            preempt(*victim);
        }
    }
    if (free_request_slots_.empty()) {
        return false;
    }

    grow(pages, tokens);
    cached_pages = tree_.restore(pages, cached_pages, reusable);
    Running& running = running_
                           .emplace(request, Running{.sequence = dequeue(waiting),
                                                     .tenant = &tenant,
                                                     .request_slot = free_request_slots_.back(),
                                                     .pages = std::move(pages),
                                                     .published = cached_pages,
                                                     .passes = passes,
                                                     .rows = 1})
                           .first->second;
    running.sequence.start(cached_pages * options_.page_size);
    free_request_slots_.pop_back();
    tenant.admitted.emplace(request, &running);
    tenant.hold(running.pages);
    tenant.last_admitted = ++clock_;
    return true;
}

/// If an older request is to compute its next page, it steps out of the line until their common
/// pages are cached. Only prompts count: to wait for an output is to advance at its pace.
bool Scheduler::wait_to_share(Waiting& waiting, int cached_pages) {
    const ScopedTokens own = waiting.sequence.reusable();
    const int page_size = options_.page_size;
    const int end = (cached_pages + 1) * page_size;

    for (const auto& [request, running] : waiting.tenant->admitted) {
        if (request > waiting.sequence.id()) {
            break;  // It would lose its place to all who came between.
        }
        const Sequence& other = running->sequence;
        if (other.computed() >= end || other.prompt_length() < end ||
            other.text().scope != own.scope) {
            continue;
        }
        const auto differing =
            std::ranges::mismatch(own.tokens, other.tokens().first(other.prompt_length())).in1;
        const int common = static_cast<int>(differing - own.tokens.begin()) / page_size * page_size;
        if (common >= end) {
            waiting.tenant->step_out(waiting);
            waiting.unread = static_cast<int>(waiting.sequence.tokens().size()) - common;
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
            waiting->second.tenant->line_up(waiting->second);
        }
        return sharer.tokens <= tokens;
    });
}

// Making room

/// The youngest of the tenant with the most request slots, if that has more than `spared_slots` and
/// nobody is leaving yet.
Running* Scheduler::slot_to_take(int spared_slots) {
    const auto request_slots = [](const auto& entry) { return entry.second.request_slots(); };
    const Tenant& most = std::ranges::max_element(tenants_, {}, request_slots)->second;
    return leaving_.empty() && most.request_slots() > spared_slots ? most.admitted.rbegin()->second
                                                                   : nullptr;
}

/// A tenant that stays within its share takes from those over theirs. Any tenant takes from one
/// that has more than twice as much. Returns whether so many pages are available now.
bool Scheduler::find_pages(const Waiting& waiting, const PageTable& cached, int pages) {
    if (available_pages() >= pages) {
        return true;
    }
    const Tenant& tenant = *waiting.tenant;
    std::int64_t own = tenant.pages() + pages;
    for (int index = 0; index < cached.size(); ++index) {
        own += tenant.holders.contains(cached[index]) ? 0 : 1;
    }
    const std::int64_t share = options_.pages / std::ssize(tenants_);
    const std::int64_t spared = own <= share ? std::min(2 * own, share) : 2 * own;

    for (Running* victim : pages_to_take(pages, is_due(waiting.sequence.id()) ? 0 : spared)) {
        preempt(*victim);
    }
    return available_pages() >= pages;
}

/// Who must go for so many pages to be available, sparing each tenant's first `spared_pages`.
/// Nobody, if those who are leaving have enough, or if all would not do.
std::vector<Running*> Scheduler::pages_to_take(int pages, std::int64_t spared_pages) {
    // A page that requests share comes free only with the last of them.
    std::unordered_map<PageId, int> given_up;
    const auto give_up = [&](const Running& running) {
        int freed = 0;
        for (int index = 0; index < running.pages.size(); ++index) {
            const PageId page = running.pages[index];
            freed += ++given_up[page] == pool_.holders(page) ? 1 : 0;
        }
        return freed;
    };

    int missing = pages - available_pages();
    for (const RequestId request : leaving_) {
        missing -= give_up(running_.at(request));
    }

    std::vector<const Tenant*> largest;
    for (const auto& [name, tenant] : tenants_) {
        if (tenant.pages() > spared_pages) {
            largest.push_back(&tenant);
        }
    }
    std::ranges::stable_sort(largest, std::greater(), &Tenant::pages);

    std::vector<Running*> victims;
    for (const Tenant* tenant : largest) {
        int held = tenant->pages();
        for (auto youngest = tenant->admitted.rbegin();
             youngest != tenant->admitted.rend() && missing > 0 && held > spared_pages;
             ++youngest) {
            if (!is_due(youngest->first)) {
                const int freed = give_up(*victims.emplace_back(youngest->second));
                held -= freed;
                missing -= freed;
            }
        }
    }
    return missing > 0 ? std::vector<Running*>() : victims;
}

/// Its full pages are in the cache already, so it loses only those that get evicted. If it has
/// steps in flight, it gets no more rows, and a later plan preempts it.
void Scheduler::preempt(Running& running) {
    Tenant& tenant = *running.tenant;
    tenant.was_preempted = true;
    if (running.steps_in_flight > 0) {
        release_slot(running);
        running.leaving = true;
        running.rows = 0;
        leaving_.insert(running.sequence.id());
        return;
    }
    const int unread =
        static_cast<int>(running.sequence.tokens().size()) - running.published * options_.page_size;
    enqueue({vacate(running), &tenant, unread});
    ++preemptions_;
}

/// It no longer counts towards its tenant's share.
void Scheduler::release_slot(Running& running) {
    if (running.tenant->admitted.erase(running.sequence.id()) > 0) {
        for (int index = 0; index < running.pages.size(); ++index) {
            running.tenant->release(running.pages[index]);
        }
    }
}

/// The request slot is free at once, because steps run in order.
Sequence Scheduler::vacate(Running& running) {
    const RequestId request = running.sequence.id();
    release_slot(running);
    wake_sharers(running, std::numeric_limits<int>::max());
    leaving_.erase(request);
    free_request_slots_.push_back(running.request_slot);
    if (running.steps_in_flight > 0) {
        retire(std::move(running.pages));
    }
    return std::move(running_.extract(request).mapped().sequence);
}

// Turns, so that nobody starves

void Scheduler::pass_turn_on() {
    if (tenants_.empty() || (turn_.gained < turn_.steps && find(turn_.request) != nullptr)) {
        return;
    }
    const auto after = tenants_.upper_bound(turn_.tenant);
    const auto& [name, tenant] = *(after != tenants_.end() ? after : tenants_.begin());
    const RequestId oldest = *tenant.open.begin();
    const auto tokens = static_cast<int>(find(oldest)->tokens().size());
    turn_ = {name, oldest, kLeastTurn + tokens / options_.chunk_size};
}

/// Slow masks must not stretch a turn.
void Scheduler::age_turn() {
    if (const auto running = running_.find(turn_.request); running != running_.end()) {
        const Sequence& sequence = running->second.sequence;
        turn_.gained += sequence.lacking() > 0 && sequence.ready() == 0 ? 1 : 0;
    } else {
        ++turn_.waited;
    }
}

bool Scheduler::is_due(RequestId request) const {
    return request == turn_.request && turn_.waited / kTurnsOfPatience >= turn_.steps;
}

}  // namespace halfbyte
