// Fills a step with rows and drafts.

#include <algorithm>
#include <utility>

#include "scheduler/chunk_shares.h"
#include "scheduler/scheduler.h"

namespace halfbyte {

std::optional<StepPlan> Scheduler::plan() {
    short_of_pages_ = false;
    for (auto& [name, tenant] : tenants_) {
        tenant.was_preempted = false;
        tenant.pages_looked_up = 0;
    }
    rotate_turn();
    finish_preemptions();
    grow_running();
    admit_waiting();
    foresee_sharers();
    age_turn();

    share_rows();
    const bool small = tenants_.size() > 1 && time_shares_.make_small_step(running_);
    StepPlan plan = add_rows();
    if (plan.entries.empty()) {
        return std::nullopt;
    }
    if (options_.speculation.method != DraftMethod::none) {
        add_drafts(plan);
    }

    Step& step = in_flight_.emplace_back();
    step.small = small;
    for (PlanEntry& entry : plan.entries) {
        Running& running = running_.at(entry.request);
        ++running.steps_in_flight;
        const int pages = pages_for(entry.reach());
        entry.kept_pages = options_.patches_page_tables ? running.pages.mark_copied(pages) : 0;
        entry.pages = running.pages.ids(entry.kept_pages, pages);
        if (running.side) {
            running.side->plan(running.sequence, entry);
        }
        step.entries.push_back(
            {entry.request, entry.end() - entry.start, entry.drafts, entry.awaits_masks});
        step.draft_steps = std::max(step.draft_steps, entry.next_drafts);
    }
    plan.moves = tree_.take_moves();
    std::ranges::copy(points_.take_moves(), std::back_inserter(plan.moves));
    return plan;
}

/// `rows` is 1 by now for each sequence that has the pages to go on.
void Scheduler::share_rows() {
    std::vector<Running*> prefills;
    for (auto& [request, running] : running_) {
        if (running.rows > 0 && running.sequence.lacking() > 1) {
            running.rows = 0;
            prefills.push_back(&running);
        }
        running.rows = std::min(running.rows, running.sequence.ready());
    }
    share_chunk(std::move(prefills), options_.chunk_size, clock_);
}

StepPlan Scheduler::add_rows() {
    StepPlan plan;
    for (auto& [request, running] : running_) {
        if (const int rows = std::exchange(running.rows, 0); rows > 0) {
            plan.entries.emplace_back(running.sequence.plan(rows)).request_slot =
                running.request_slot;
        }
    }
    return plan;
}

/// Drafts come last and take only the pages that are left, so they preempt nobody.
void Scheduler::add_drafts(StepPlan& plan) {
    const Speculation& speculation = options_.speculation;
    const bool mtp = speculation.method == DraftMethod::mtp;
    const auto sampling =
        static_cast<int>(std::ranges::count_if(plan.entries, &PlanEntry::samples));
    const int most = std::min(speculation.depth, speculation.rows / std::max(sampling, 1));

    for (PlanEntry& entry : plan.entries) {
        Running& running = running_.at(entry.request);
        Sequence& sequence = running.sequence;
        const bool chooses = speculation.automatic && entry.samples;
        const int depth =
            chooses ? std::min(most, depth_policy_.choose(running.draft_record, sampling)) : most;

        // The MTP layer's drafts are paid for already, so all are verified.
        std::vector<TokenId> drafts = sequence.drafts_after(entry, mtp ? most : depth);
        const int end = entry.end() + entry.slack;
        while (!grow(running, end + static_cast<int>(drafts.size()))) {
            drafts.pop_back();
        }
        const auto count = static_cast<int>(drafts.size());
        int next_drafts = std::min(depth, sequence.room_for_next_drafts(entry, count));
        while (!grow(running, end + count + next_drafts)) {
            --next_drafts;
        }
        sequence.speculate(entry, drafts, next_drafts);
        if (chooses) {
            running.draft_record.add_step((mtp ? next_drafts : count) > 0);
        }

        // A page enters the prefix cache with its MTP entries, and a window's pages do not wait.
        if (mtp) {
            const int page_size = options_.page_size;
            sequence.plan_mtp_entries(
                entry, running.side || entry.end() / page_size > entry.start / page_size);
        }
    }
}

/// Makes the table cover `tokens`, evicting cached pages if need be, or else changes nothing.
bool Scheduler::grow(PageTable& table, int tokens) {
    const int pages = pages_for(tokens);
    if (pages - table.size() > available_pages()) {
        return false;
    }
    while (table.size() < pages) {
        if (pool_.free_pages() == 0) {
            const PrefixTree::Evicted evicted = tree_.evict();
            points_.erase_copy(evicted.from_host);
            points_.evict(evicted.from_device);
        }
        table.append(pool_.allocate());
    }
    return true;
}

bool Scheduler::grow(Running& running, int tokens) {
    const int before = running.pages.size();
    const bool grown = grow(running.pages, tokens);
    running.tenant->hold(running.pages, before);
    return grown;
}

}  // namespace halfbyte
