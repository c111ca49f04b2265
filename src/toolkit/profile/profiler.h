#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/runner/model_runner.h"
#include "engine/runner/workload.h"
#include "toolkit/profile/timing_backend.h"

namespace halfbyte {

/// A step on a GPU as it runs when serving, with no clock between its ops.
struct GpuStep {
    int graphs = 0;
    double gpu_seconds = 0;   // from its first kernel until its results are copied out
    double host_seconds = 0;  // to lay the plan out and launch it, partly while the GPU works
    double seconds = 0;       // from the plan to its output
};

/// Every figure is the median of the rounds.
struct StepProfile {
    Workload workload;
    std::vector<OpProfile> ops;  // the slowest first
    double host_seconds = 0;     // on a CPU: laying the plan out, and collecting the output
    Peaks limits;
    std::optional<GpuStep> gpu;

    /// Of the ops, and of a CPU's work between them.
    OpProfile total() const;
    double seconds() const { return total().seconds; }
    int launches() const { return total().launches; }
    Work work() const { return total().work; }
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
    StepPlan next_plan(const Workload& workload);
    GpuStep time_gpu_step(const Workload& workload);

    TimingBackend* timer_ = nullptr;
    ModelRunner runner_;
    Sampling sampling_;
    std::uint64_t steps_ = 0;
};

}  // namespace halfbyte
