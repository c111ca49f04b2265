#pragma once

#include <cstdint>
#include <vector>

#include "engine/step_inputs.h"

namespace halfbyte {

/// A plan's work for the MTP layer, laid flat.
struct DraftInputs {
    DraftInputs(const Plan& plan, const StepInputs& step);

    /// How many chains take part in a step of drafting. They come first.
    int chains_at(int step) const;

    struct Moves {
        std::vector<std::int32_t> from;
        std::vector<std::int32_t> to;

        void add(int from_row, int to_row);
    };

    // One for each entry of the layer's cache that is to be made.
    std::vector<std::int32_t> positions;
    std::vector<std::int32_t> first_pages;

    // The states that they are made from, and those that later steps will need.
    Moves from_step;
    Moves from_kept;
    Moves to_keep;

    // One for each sequence that wants drafts, longest chain first.
    std::vector<int> entries;
    std::vector<int> lengths;
    std::vector<op::Chain> chains;
    std::vector<std::int32_t> chain_first_pages;
    std::vector<op::Pick> picks;

private:
    void add_cache_entries(const PlanEntry& entry, int first_row, int first_page);
    void add_chain(const PlanEntry& entry, const StepInputs& step, const StepInputs::Place& place);
};

}  // namespace halfbyte
