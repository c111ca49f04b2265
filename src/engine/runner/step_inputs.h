#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/runner/page_tables.h"
#include "engine/runner/step_shape.h"

namespace halfbyte {

/// What a step leaves on the device for a request's next: the last sample, and the drafts after it.
inline constexpr int kCarriedRows = 1 + kMaxDrafts;

/// Where a table of them has row `row` of the sequence in `request_slot`.
constexpr int carried_index(int row, int request_slot, int request_slots) {
    return row * request_slots + request_slot;
}

/// The cheapest pick, whose token goes nowhere.
constexpr op::Pick padding_pick(int row) {
    return {.row = row, .request_slot = op::kNoRequestSlot, .temperature = 0};
}

/// A plan laid flat, as a device reads it.
struct StepInputs {
    /// `plans` are those of all attention groups, and it is of the one numbered `group`.
    StepInputs(std::span<const StepPlan> plans, int group, const PageTables& tables,
               const Capacity& capacity);

    void pad(const StepShape& shape, const PageTables& tables, const Capacity& capacity);

    /// All but the biases and the masks, which are large, and which most steps have none of.
    void add_to(InputBuffer& buffer);

    /// Reorders the rows so that those with a pick come first. `first_row` then no longer holds.
    void put_picked_rows_first();

    /// One for each row of the entry that samples, or none.
    void set_masks(int entry, std::span<const SharedMask> entry_masks);

    PassRows rows;
    int most_keys;

    // One for each row.
    InputList<TokenId> tokens;
    IntList positions;
    IntList first_pages;
    IntList read_only;

    RowMoves carried_positions;  // for the rows of entries with slack
    PageTables::Patches patches;

    // With recurrent states. The snapshots are the first of those, and the request slots' follow.
    InputList<op::Run> runs;
    RowMoves resumed_states;  // none in a padded step

    std::vector<LogitBias> biases;
    std::vector<std::uint32_t> masks;  // end to end

    // One for each row that needs logits.
    IntList picked_rows;
    InputList<op::Pick> picks;

    /// Where an entry lies in the lists above.
    struct Place {
        int first_row = 0;
        int first_sample = 0;  // in `picks`
    };
    std::vector<Place> places;

private:
    void add_rows(const PlanEntry& entry, int first_page, int request_slots);
    void add_run(const PlanEntry& entry, int first_row, int snapshots);
    void add_picks(const PlanEntry& entry, int first_row);
};

}  // namespace halfbyte
