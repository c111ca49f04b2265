#include "engine/draft_inputs.h"

#include <algorithm>

namespace halfbyte {
namespace {

int kept_row(const PlanEntry& entry, int position) {
    return entry.seat * kKeptStates + position % kKeptStates;
}

}  // namespace

void DraftInputs::Moves::add(int from_row, int to_row) {
    from.push_back(from_row);
    to.push_back(to_row);
}

DraftInputs::DraftInputs(const Plan& plan, const StepInputs& step) {
    for (int index = 0; index < std::ssize(plan.entries); ++index) {
        const int first_row = step.places[index].first_row;
        add_cache_entries(plan.entries[index], first_row, step.first_pages[first_row]);
        if (plan.entries[index].next_drafts > 0) {
            entries.push_back(index);
        }
    }

    std::ranges::stable_sort(entries, std::greater{},
                             [&](int index) { return plan.entries[index].next_drafts; });
    for (const int index : entries) {
        add_chain(plan.entries[index], step, step.places[index]);
    }
}

int DraftInputs::chains_at(int step) const {
    return static_cast<int>(
        std::ranges::count_if(lengths, [&](int length) { return length > step; }));
}

void DraftInputs::add_cache_entries(const PlanEntry& entry, int first_row, int first_page) {
    const auto step_row = [&](int position) { return first_row + position - entry.start; };

    for (int position = entry.end() - entry.mtp_entries; position < entry.end(); ++position) {
        const int row = static_cast<int>(positions.size());
        if (position > entry.start) {
            from_step.add(step_row(position - 1), row);
        } else {
            from_kept.add(kept_row(entry, position - 1), row);
        }
        positions.push_back(position);
        first_pages.push_back(first_page);
    }

    const int first_kept = std::max(entry.start, entry.end() - kKeptStates);
    for (int position = first_kept; position < entry.end(); ++position) {
        to_keep.add(step_row(position), kept_row(entry, position));
    }
}

void DraftInputs::add_chain(const PlanEntry& entry, const StepInputs& step,
                            const StepInputs::Place& place) {
    // A draft is picked as the token itself will be, with the same noise, so that the two agree as
    // often as they can.
    op::Pick pick = step.picks[place.first_sample];
    chains.push_back({pick.row, place.first_sample, entry.drafts});
    chain_first_pages.push_back(step.first_pages[place.first_row]);
    lengths.push_back(entry.next_drafts);

    pick.row = static_cast<int>(picks.size());
    pick.first_mask_word = op::kNoMask;  // That mask is for another position.
    pick.seat = pick.row;
    picks.push_back(pick);
}

}  // namespace halfbyte
