#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "scheduler/depth_policy.h"
#include "scheduler/page_pool.h"
#include "scheduler/sequence.h"
#include "scheduler/side_cache.h"

namespace halfbyte {

struct Tenant;

struct Waiting {
    Sequence sequence;
    Tenant* tenant;
    int uncached;  // its tokens, less those that the cache was last seen to have
};

struct Running {
    /// A waiting request that will find its first `tokens` in the cache once these are computed.
    struct Sharer {
        RequestId request;
        int tokens;
    };

    Sequence sequence;
    Tenant* tenant;
    int request_slot;
    PageTable pages;
    int published;   // how many of its pages, from the first, are in the prefix tree
    bool overtakes;  // it was admitted as a short prompt, ahead of a long one

    std::optional<SideCache> side;  // if the model has windows or states
    std::vector<Sharer> sharers;
    RequestId last_compared{};  // of the waiting requests, with its prompt
    DraftRecord draft_record;
    int rows = 0;  // in the plan that is being made
    int steps_in_flight = 0;

    // With either, it gets no more rows until its steps in flight have committed.
    bool preempting = false;  // then it is preempted
    bool discarding = false;  // its masks were late, so what those steps sample does not count
};

/// The requests of one tenant.
struct Tenant {
    std::set<RequestId> open;

    /// Those that run and are not being preempted, and how many of them hold each page.
    std::map<RequestId, Running*> admitted;
    std::unordered_map<PageId, int> holders;

    /// The queue, in two orders. A request that waits for a shared prefix is not in it.
    std::set<RequestId> by_age;
    std::set<std::pair<int, RequestId>> by_uncached;

    // Among equals, whoever was served longest ago goes first.
    std::uint64_t last_admitted = 0;
    std::uint64_t last_prefilled = 0;

    bool overtakers_round_up = true;

    // In the plan that is being made
    bool was_preempted = false;
    int pages_looked_up = 0;

    int running() const { return static_cast<int>(admitted.size()); }
    int pages() const { return static_cast<int>(holders.size()); }

    /// Counts the table's pages from index `first`.
    void hold(const PageTable& table, int first = 0) {
        for (int index = first; index < table.size(); ++index) {
            ++holders[table[index]];
        }
    }

    void release(PageId page) {
        if (--holders.at(page) == 0) {
            holders.erase(page);
        }
    }

    void enqueue(const Waiting& waiting) {
        by_age.insert(waiting.sequence.id());
        by_uncached.emplace(waiting.uncached, waiting.sequence.id());
    }

    void dequeue(const Waiting& waiting) {
        by_age.erase(waiting.sequence.id());
        by_uncached.erase({waiting.uncached, waiting.sequence.id()});
    }
};

}  // namespace halfbyte
