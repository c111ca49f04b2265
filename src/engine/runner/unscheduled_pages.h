#pragma once

#include <vector>

#include "engine/executor.h"

namespace halfbyte {

/// Gives out pages to tools that plan their steps with no scheduler. Each group's are used in a
/// ring, so the oldest are written over.
class UnscheduledPages {
public:
    explicit UnscheduledPages(const Capacity& capacity)
        : capacity_(capacity), next_(1 + capacity.groups.windows.size()) {}

    /// Makes the entry's tables cover its rows. It has the tables of its sequence's last step, if
    /// any.
    void extend(PlanEntry& entry);

private:
    const Capacity& capacity_;
    std::vector<int> next_;
};

}  // namespace halfbyte
