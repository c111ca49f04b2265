#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "device/communicator.h"
#include "engine/runner/row_moves.h"
#include "scheduler/step_plan.h"

namespace halfbyte {

/// What a step leaves on the device for a request's next: the last sample, and the drafts after it.
inline constexpr int kCarriedRows = 1 + kMaxDrafts;

/// Where a table of them has row `row` of the sequence in `request_slot`.
constexpr int carried_index(int row, int request_slot, int request_slots) {
    return row * request_slots + request_slot;
}

/// A plan laid flat, as a device reads it.
struct StepInputs {
    StepInputs(const StepPlan& plan, int request_slots);

    /// Reorders the rows so that those with a pick come first. `first_row` then no longer holds.
    void put_picked_rows_first();

    /// One for each row of the entry that samples, or none.
    void set_masks(int entry, std::span<const SharedMask> entry_masks);

    // One for each row.
    std::vector<TokenId> tokens;
    std::vector<std::int32_t> positions;
    std::vector<std::int32_t> first_pages;
    std::vector<std::int32_t> read_only;

    RowMoves carried_positions;  // for the rows of entries with slack

    std::vector<std::int32_t> page_tables;
    int most_pages = 0;  // of any entry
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
    void add_rows(const PlanEntry& entry, int request_slots);
    void add_picks(const PlanEntry& entry, int first_row);
};

/// A total over the entries of each attention group's plan. It allocates nothing.
class GroupCounts {
public:
    template <class Count>
    GroupCounts(std::span<const StepPlan> plans, const Count& count) : groups_(plans.size()) {
        for (std::size_t group = 0; group < groups_; ++group) {
            for (const PlanEntry& entry : plans[group].entries) {
                totals_[group] += count(entry);
            }
        }
    }

    std::span<const int> totals() const { return {totals_.data(), groups_}; }

private:
    std::size_t groups_;
    std::array<int, kMaxGroupSize> totals_ = {};
};

}  // namespace halfbyte
