// Which running requests give up their request slot and pages.

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <utility>

#include "scheduler/scheduler.h"

namespace halfbyte {
namespace {

// A turn is this many steps, plus those of the request's prefill. A request counts as starved only
// after several turns, so that the others lose little time to it.
constexpr int kMinTurnSteps = 16;
constexpr int kTurnsUntilStarved = 4;

}  // namespace

void Scheduler::finish_preemptions() {
    for (const RequestId request : std::set(preempting_)) {
        preempt(running_.at(request));
    }
}

/// When pages run out, the tenant that has the most gives up its youngest request.
void Scheduler::grow_running() {
    for (auto next = running_.begin(); next != running_.end();) {
        const RequestId request = next->first;
        Running& running = next->second;
        const Sequence& sequence = running.sequence;
        if (running.preempting || running.discarding ||
            (running.side && running.side->must_wait())) {
            ++next;
        } else if (grow(running, sequence.planned() + sequence.slack() + sequence.lacking())) {
            running.rows = 1;
            ++next;
        } else {
            short_of_pages_ = true;
            const std::vector<Running*> victims = victims_for_pages(available_pages() + 1, 0);
            for (Running* victim : victims) {
                preempt(*victim);
            }
            next = victims.empty() ? std::next(next) : running_.lower_bound(request);
        }
    }
}

/// The youngest request of the tenant that runs the most, if that runs more than `spared_slots`
/// and no preemption is under way.
Running* Scheduler::victim_for_slot(int spared_slots) {
    const auto slots = [](const auto& entry) { return entry.second.running(); };
    const Tenant& most = std::ranges::max_element(tenants_, {}, slots)->second;
    return preempting_.empty() && most.running() > spared_slots ? most.admitted.rbegin()->second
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

    for (Running* victim :
         victims_for_pages(pages, is_starved(waiting.sequence.id()) ? 0 : spared)) {
        preempt(*victim);
    }
    return available_pages() >= pages;
}

/// The requests to preempt so that `pages` are available, leaving each tenant `spared_pages`.
/// None if the preemptions under way free enough, or if no choice of victims would.
std::vector<Running*> Scheduler::victims_for_pages(int pages, std::int64_t spared_pages) {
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
    for (const RequestId request : preempting_) {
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
            if (!is_starved(youngest->first)) {
                const int freed = give_up(*victims.emplace_back(youngest->second));
                held -= freed;
                missing -= freed;
            }
        }
    }
    return missing > 0 ? std::vector<Running*>() : victims;
}

/// The request's full pages stay cached, so it loses only those that get evicted. If it has
/// steps in flight, it gets no more rows, and a later plan preempts it.
void Scheduler::preempt(Running& running) {
    Tenant& tenant = *running.tenant;
    tenant.was_preempted = true;
    if (running.steps_in_flight > 0) {
        uncharge_tenant(running);
        running.preempting = true;
        running.rows = 0;
        preempting_.insert(running.sequence.id());
        return;
    }
    const int skipped = find_skipped(running.pages, running.published, {}).pages;
    const int uncached =
        static_cast<int>(running.sequence.tokens().size()) - skipped * options_.page_size;
    enqueue({vacate(running), &tenant, uncached});
    ++preemptions_;
}

/// The request no longer counts towards its tenant's share.
void Scheduler::uncharge_tenant(Running& running) {
    if (running.tenant->admitted.erase(running.sequence.id()) > 0) {
        for (int index = 0; index < running.pages.size(); ++index) {
            running.tenant->release(running.pages[index]);
        }
    }
}

/// The request slot is free at once, because steps run in order.
Sequence Scheduler::vacate(Running& running) {
    const RequestId request = running.sequence.id();
    uncharge_tenant(running);
    wake_sharers(running, std::numeric_limits<int>::max());
    preempting_.erase(request);
    free_slots_.push_back(running.request_slot);
    if (running.steps_in_flight > 0) {
        retire(std::move(running.pages));
    }
    return std::move(running_.extract(request).mapped().sequence);
}

void Scheduler::rotate_turn() {
    if (tenants_.empty() || (turn_.gained < turn_.steps && find(turn_.request) != nullptr)) {
        return;
    }
    const auto after = tenants_.upper_bound(turn_.tenant);
    const auto& [name, tenant] = *(after != tenants_.end() ? after : tenants_.begin());
    const RequestId oldest = *tenant.open.begin();
    const auto tokens = static_cast<int>(find(oldest)->tokens().size());
    turn_ = {name, oldest, kMinTurnSteps + tokens / options_.chunk_size};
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

bool Scheduler::is_starved(RequestId request) const {
    return request == turn_.request && turn_.waited / kTurnsUntilStarved >= turn_.steps;
}

}  // namespace halfbyte
