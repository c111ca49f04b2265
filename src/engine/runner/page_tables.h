#pragma once

#include "engine/executor.h"
#include "engine/runner/row_moves.h"

namespace halfbyte {

/// A page table for each request slot. They stay on the device, and a step brings what has changed.
class PageTables {
public:
    /// Short changes, which travel with a step's other inputs.
    struct Patches {
        IntList pages;
        RowMoves places;
    };

    PageTables() = default;
    PageTables(const Capacity& capacity, Backend& device);

    const Ints& all() const { return all_; }

    /// Where a table starts in `all`.
    int first_page(int request_slot) const { return request_slot * table_pages_; }

    /// Of the table that padding rows read through. It has two entries, both for page 0.
    int first_page_of_padding() const { return all_.rows - kPaddingPages; }

    /// At most so many for each row of the plan.
    static constexpr int kPatchesOfRow = 2;
    Patches patches_for(const StepPlan& plan) const;

    /// The changes that are no patches, such as a new request's whole table.
    void upload_long_changes(const StepPlan& plan, Backend& device) const;

private:
    static constexpr int kPaddingPages = 2;

    int first_changed(const PlanEntry& entry) const;

    Ints all_;
    int table_pages_ = 0;
};

}  // namespace halfbyte
