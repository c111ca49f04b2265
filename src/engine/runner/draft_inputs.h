#pragma once

#include <cstdint>
#include <vector>

#include "engine/runner/step_inputs.h"

namespace halfbyte {

/// A plan's work for the MTP layer, laid flat.
struct DraftInputs {
    DraftInputs(const StepPlan& plan, const StepInputs& step, int request_slots);

    /// How many chains take part in a step of drafting. They come first.
    int chains_at(int step) const;

    // One for each entry of the layer's cache that is to be made.
    std::vector<std::int32_t> positions;
    std::vector<std::int32_t> first_pages;
    RowMoves late_positions;  // from the step's rows, where only the device knows them

    // The states that they are made from, and those that later steps will need. A request's
    // first kept state is that of the last position with an entry.
    RowMoves from_step;
    RowMoves from_kept;
    RowMoves to_keep;
    RowMoves chains_to_keep;

    RowMoves chains_to_carry;  // their next tokens and positions

    // One for each chain, longest first.
    std::vector<int> entries;
    std::vector<int> lengths;
    std::vector<op::Chain> chains;
    std::vector<std::int32_t> chain_first_pages;
    std::vector<op::Pick> picks;

private:
    void add_cache_entries(const PlanEntry& entry, int first_row, int first_page);
    void add_chain(const PlanEntry& entry, const StepInputs& step, const StepInputs::Place& place,
                   int request_slots);
};

}  // namespace halfbyte
