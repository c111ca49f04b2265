#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "device/communicator.h"
#include "engine/executor.h"
#include "engine/runner/input_buffer.h"
#include "model/layers/forward_context.h"

namespace halfbyte {

/// The sizes that a step is padded to, in every attention group. Its ops depend on nothing else, so
/// they can be replayed.
///
/// A padding row stands at the first position that has a key, so it attends to one. It is
/// read-only, and chooses no expert.
struct StepShape {
    int rows = 0;
    int most_keys = 0;

    // Of the MTP layer.
    int mtp_entries = 0;
    int chains = 0;
    int draft_steps = 0;

    /// No list of any step is longer than in a step of this shape.
    static StepShape largest(const Capacity& capacity);

    /// Nothing for a step that reads a prompt, since its sizes seldom come again.
    static std::optional<StepShape> of(std::span<const StepPlan> plans, const Capacity& capacity);

    /// For `Backend::replay`.
    std::string key(std::string_view part_of_step) const;
};

/// The next of 1, 2, 4, 8, 16, 24, 32, ... 64, 80, 96, ...: from 32 on, four sizes to a doubling.
int padded_size(int count);

/// At least what any row of the plan sees. A power of two, so that steps seldom differ by it.
int keys_for_sizing(const StepPlan& plan, const Capacity& capacity);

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
    int most() const { return std::ranges::max(totals()); }

    /// Brings each total up to `size`. Returns a flag for each row, which is set for the new ones.
    IntList pad(int size);

private:
    std::size_t groups_;
    std::array<int, kMaxGroupSize> totals_ = {};
};

/// The host's side of `GroupRows`.
struct PassRows {
    GroupCounts counts;
    IntList padding;

    void pad(int size) { padding = counts.pad(size); }

    GroupRows on_device() const {
        return {counts.totals(), padding.empty() ? Ints{} : padding.tensor};
    }
};

}  // namespace halfbyte
