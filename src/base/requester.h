#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/memory_budget.h"

namespace halfbyte {

/// Nobody waits for the work any more.
class Abandoned : public CutShort {
public:
    Abandoned() : CutShort("the client has left") {}
};

/// The work has had its turn among the quick, and must start again among the slow.
class TurnOver : public CutShort {
public:
    TurnOver() : CutShort("the work has outlasted its turn") {}
};

/// For whom work is done. The default is a local caller, who has no budget and never leaves.
struct Requester {
    std::string tenant;
    std::shared_ptr<MemoryBudget> budget;
    std::stop_token left;
    std::optional<std::chrono::steady_clock::time_point> turn_ends;
    Reservation::Tally tally;

    /// Of no bytes yet.
    Reservation reservation() const { return {budget, tenant, tally}; }

    /// Long work calls this every few milliseconds.
    void check_present() const {
        if (left.stop_requested()) {
            throw Abandoned();
        }
        if (turn_ends && std::chrono::steady_clock::now() > *turn_ends) {
            throw TurnOver();
        }
    }
};

}  // namespace halfbyte
