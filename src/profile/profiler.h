#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/rank.h"
#include "profile/timing_backend.h"
#include "profile/workload.h"

namespace halfbyte {

/// The calls of one step that have the same name and rows.
struct OpProfile {
    std::string name;
    int rows = 0;
    int calls = 0;
    Work work;
    double seconds = 0;
    double least_seconds = 0;  // the roofline, from the limits measured beside it
};

/// Every figure is the median of the rounds.
struct StepProfile {
    Workload workload;
    std::vector<OpProfile> ops;  // the slowest first
    double host_seconds = 0;     // laying the plan out, and collecting the outcome
    Peaks limits;

    double seconds() const;
    Work work() const;
};

/// A model on a device that times every op. Its cache starts full of random keys.
class Profiler {
public:
    Profiler(const ModelConfig& config, const Checkpoint& checkpoint,
             std::unique_ptr<Backend> device, const SizingOptions& sizing, Sampling sampling = {});

    /// The mean of as many steps as take `seconds`, and at least one. It has no limits.
    StepProfile time_steps(const Workload& workload, double seconds);

    /// Each round runs every workload once, between two measurements of the limits.
    std::vector<StepProfile> profile(std::span<const Workload> workloads, int rounds,
                                     const std::function<Peaks()>& measure_limits);

private:
    TimingBackend* timer_ = nullptr;
    Rank rank_;
    Sampling sampling_;
    std::uint64_t steps_ = 0;
};

}  // namespace halfbyte
