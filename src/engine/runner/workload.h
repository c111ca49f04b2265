#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "engine/runner/sizing.h"

namespace halfbyte {

/// A step that needs no scheduler: some streams of random tokens, all alike.
struct Workload {
    int streams = 1;
    int rows = 1;    // new tokens of each; the last is sampled from
    int depth = 0;   // tokens that each has in the cache already
    int drafts = 0;  // more rows of each, which are verified; an MTP layer then drafts as many

    bool operator==(const Workload&) const = default;

    int stream_rows() const { return rows + drafts; }

    /// Such as "16 streams of 1 row at depth 128".
    std::string name() const;
};

/// `options`, with just the room that the largest of these needs. Fails if no step could hold one.
SizingOptions sizing_for(std::span<const Workload> workloads, const ModelConfig& config,
                         SizingOptions options);

/// The seed picks the tokens and the sampling noise.
StepPlan plan_of(const Workload& workload, const Capacity& capacity, const Sampling& sampling,
                 std::uint64_t seed);

}  // namespace halfbyte
