#include "engine/runner/draft_inputs.h"

#include <algorithm>

namespace halfbyte {
namespace {

int kept_row(const PlanEntry& entry, int index) {
    return entry.request_slot * kKeptStates + index;
}

}  // namespace

DraftInputs::DraftInputs(std::span<const StepPlan> plans, int group, const StepInputs& step,
                         int request_slots)
    : group(group) {
    const StepPlan& plan = plans[group];
    for (int index = 0; index < std::ssize(plan.entries); ++index) {
        const int first_row = step.places[index].first_row;
        add_cache_entries(plan.entries[index], first_row, step.first_pages[first_row]);
        if (plan.entries[index].is_chain()) {
            entries.push_back(index);
        }
    }

    std::ranges::stable_sort(entries, std::greater{},
                             [&](int index) { return plan.entries[index].next_drafts; });
    for (const int index : entries) {
        add_chain(plan.entries[index], step, step.places[index], request_slots);
    }

    while (true) {
        const GroupCounts drafting(plans, [&](const PlanEntry& entry) {
            return entry.next_drafts > std::ssize(steps) ? 1 : 0;
        });
        if (drafting.most() == 0) {
            break;
        }
        steps.push_back({drafting});
    }
}

void DraftInputs::pad(const StepShape& shape, int first_page_of_padding, int request_slots) {
    pad_cache_entries(shape, first_page_of_padding);

    pad_list(chains, shape.chains, {});
    pad_list(chain_first_pages, shape.chains, first_page_of_padding);
    for (auto chain = static_cast<int>(picks.size()); chain < shape.chains; ++chain) {
        picks.push_back(padding_pick(chain));
    }
    chains_to_keep.pad(shape.chains);
    chains_to_carry.pad(shape.chains * (1 + shape.draft_steps));

    for (int step = 0; step < shape.draft_steps; ++step) {
        steps[step].pad(shape.chains);
        for (int chain = 0, real = chains_at(step); chain < real; ++chain) {
            real_positions.add(carried_index(step, chain, request_slots),
                               step * shape.chains + chain);
        }
    }
    pad_list(padded_positions, shape.draft_steps * shape.chains, kFirstMtpKey);
    real_positions.pad(shape.draft_steps * shape.chains);
}

void DraftInputs::pad_cache_entries(const StepShape& shape, int first_page) {
    pad_list(positions, shape.mtp_entries, kFirstMtpKey);
    pad_list(first_pages, shape.mtp_entries, first_page);
    pad_list(read_only, shape.mtp_entries, 1);

    const int made_from_rows = std::min(shape.rows, shape.mtp_entries);
    late_positions.pad(made_from_rows);
    from_step.pad(made_from_rows);
    from_kept.pad(shape.mtp_entries);
    to_keep.pad(shape.rows);
}

void DraftInputs::add_to(InputBuffer& buffer) {
    buffer.add(positions, first_pages, read_only);
    buffer.add(chains, chain_first_pages, picks, padded_positions);
    for (RowMoves* moves : {&late_positions, &from_step, &from_kept, &to_keep, &chains_to_keep,
                            &chains_to_carry, &real_positions}) {
        moves->add_to(buffer);
    }
    for (PassRows& step : steps) {
        buffer.add(step.padding);
    }
}

int DraftInputs::chains_at(int step) const {
    return static_cast<int>(
        std::ranges::count_if(lengths, [&](int length) { return length > step; }));
}

void DraftInputs::add_cache_entries(const PlanEntry& entry, int first_row, int first_page) {
    const auto rows = static_cast<int>(entry.tokens.size());
    const int first = rows - entry.mtp_entries;  // before the entry's rows, if negative

    for (int row = first; row < rows; ++row) {
        const auto made = static_cast<int>(positions.size());
        if (row > 0) {
            from_step.add(first_row + row - 1, made);
        } else {
            from_kept.add(kept_row(entry, row - first), made);
        }
        if (entry.slack > 0) {
            late_positions.add(first_row + row, made);
        }
        positions.push_back(entry.start + row);
        first_pages.push_back(first_page);
        read_only.push_back(0);
    }

    if (entry.is_chain()) {
        return;  // Only the device knows which of its rows is the last.
    }
    if (entry.mtp_entries > 0) {
        to_keep.add(first_row + rows - 1, kept_row(entry, 0));
        return;
    }
    for (int row = 0; row < rows; ++row) {
        to_keep.add(first_row + row, kept_row(entry, entry.kept_states + row));
    }
}

void DraftInputs::add_chain(const PlanEntry& entry, const StepInputs& step,
                            const StepInputs::Place& place, int request_slots) {
    const auto chain = static_cast<int>(chains.size());
    chains_to_keep.add(chain, kept_row(entry, 0));
    for (int row = 0; row <= entry.next_drafts; ++row) {
        chains_to_carry.add(carried_index(row, chain, request_slots),
                            carried_index(row, entry.request_slot, request_slots));
    }

    // A draft is picked as the token itself will be, with the same noise, so that the two agree as
    // often as they can.
    op::Pick pick = step.picks[place.first_sample];
    chains.push_back({pick.row, place.first_sample, entry.drafts});
    chain_first_pages.push_back(step.first_pages[place.first_row]);
    lengths.push_back(entry.next_drafts);

    pick.row = chain;
    pick.first_mask_word = op::kNoMask;  // That mask is for another position.
    pick.request_slot = chain;
    picks.push_back(pick);
}

}  // namespace halfbyte
