#pragma once

#include <span>

#include "base/function_ref.h"
#include "engine/executor.h"
#include "engine/runner/row_moves.h"

namespace halfbyte {

/// A page table for each request slot and cache group. They stay on the device, and a step brings
/// what has changed.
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

    /// Those of the main pages, and then of each window group.
    Ints of_group(int group) const { return all_.row_range(group * group_size_, group_size_); }

    /// Where a table starts among its group's.
    int first_page(int request_slot) const { return request_slot * table_pages_; }

    /// Of the table that padding rows read through. It has two entries, both for page 0.
    int first_page_of_padding() const { return group_size_ - kPaddingPages; }

    /// At most so many for each row of the plan.
    int patches_of_row() const { return kPatchesOfRow * (all_.rows / group_size_); }
    Patches patches_for(const StepPlan& plan) const;

    /// The changes that are no patches, such as a new request's whole table.
    void upload_long_changes(const StepPlan& plan, Backend& device) const;

private:
    static constexpr int kPaddingPages = 2;

    static constexpr int kPatchesOfRow = 2;  // in each group

    /// Gives each change of a table, with its place in `all`.
    using UseChange = FunctionRef<void(int place, std::span<const PageId> pages, bool is_patch)>;
    void for_each_change(const StepPlan& plan, UseChange use) const;

    Ints all_;
    int table_pages_ = 0;
    int group_size_ = 0;
};

}  // namespace halfbyte
