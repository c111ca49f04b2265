#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/ops.h"
#include "schedule/plan.h"

namespace halfbyte {

/// A plan laid flat, as a device reads it.
struct StepInputs {
    explicit StepInputs(const Plan& plan);

    /// Reorders the rows so that those with a pick come first. `places` then no longer holds.
    void put_picked_rows_first();

    // One for each row.
    std::vector<TokenId> tokens;
    std::vector<std::int32_t> positions;
    std::vector<std::int32_t> first_pages;
    std::vector<std::int32_t> read_only;

    std::vector<std::int32_t> page_tables;
    std::vector<LogitBias> biases;
    std::vector<std::uint32_t> masks;  // end to end

    // One for each row that needs logits.
    std::vector<std::int32_t> picked_rows;
    std::vector<op::Pick> picks;

    /// Where an entry lies in the lists above.
    struct Place {
        int first_row = 0;
        int first_sample = 0;  // in `picks`
    };
    std::vector<Place> places;

private:
    void add_rows(const PlanEntry& entry);
    void add_picks(const PlanEntry& entry, int first_row);
    int add_mask(const SharedMask& mask);
};

ScoredToken scored_token(const op::Picked& picked, const Sampling& sampling);

/// Hands the results of `StepInputs::picks` back to the plan's entries.
Outcome collect_outcome(const Plan& plan, std::span<const op::Picked> picked);

}  // namespace halfbyte
