#pragma once

#include <array>
#include <span>

#include "device/communicator.h"
#include "scheduler/step_plan.h"

namespace halfbyte {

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
