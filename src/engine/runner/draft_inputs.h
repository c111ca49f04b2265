#pragma once

#include <span>
#include <vector>

#include "engine/runner/step_inputs.h"

namespace halfbyte {

/// The MTP layer has no entry for position 0.
inline constexpr int kFirstMtpKey = 1;

/// A plan's work for the MTP layer, laid flat.
struct DraftInputs {
    /// `plans` are those of all attention groups, and `step` is of the one numbered `group`.
    DraftInputs(std::span<const StepPlan> plans, int group, const StepInputs& step,
                int request_slots);

    /// A chain that ends early goes on as padding.
    void pad(const StepShape& shape, int first_page_of_padding, int request_slots);

    void add_to(InputBuffer& buffer);

    /// How many chains take part in a step of drafting. They come first.
    int chains_at(int step) const;

    /// With the padding.
    int rows_at(int step) const { return steps[step].counts.totals()[group]; }

    int group;

    // One for each entry of the layer's cache that is to be made.
    IntList positions;
    IntList first_pages;
    IntList read_only;
    RowMoves late_positions;  // from the step's rows, where only the device knows them

    // The states that they are made from, and those that later steps will need. A request's
    // first kept state is that of the last position with an entry.
    RowMoves from_step;
    RowMoves from_kept;
    RowMoves to_keep;
    RowMoves chains_to_keep;

    RowMoves chains_to_carry;  // their next tokens and positions

    // One for each chain, longest first. The first two are never padded.
    std::vector<int> entries;
    std::vector<int> lengths;
    InputList<op::Chain> chains;
    IntList chain_first_pages;
    InputList<op::Pick> picks;

    std::vector<PassRows> steps;  // of drafting

    // Only with padding: [step][chain], of which the device fills in those of the real rows.
    IntList padded_positions;
    RowMoves real_positions;

private:
    void add_cache_entries(const PlanEntry& entry, int first_row, int first_page);
    void add_chain(const PlanEntry& entry, const StepInputs& step, const StepInputs::Place& place,
                   int request_slots);
    void pad_cache_entries(const StepShape& shape, int first_page);
};

}  // namespace halfbyte
