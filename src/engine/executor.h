#pragma once

#include <optional>
#include <string>

#include "base/cache_groups.h"
#include "scheduler/step_plan.h"

namespace halfbyte {

struct SchedulerOptions;

/// What an executor was sized for. No plan may exceed it.
struct Capacity {
    int vocab_size = 0;
    int context_length = 0;  // at most pages * page_size
    int page_size = 0;
    int pages = 0;
    int max_running = 0;
    int chunk_size = 0;
    Speculation speculation;
    int host_pages = 0;
    bool plans_ahead = false;        // a second step may start before the first has finished
    bool keeps_page_tables = false;  // of each request slot, from step to step
    CacheGroups groups;

    int max_rows() const { return chunk_size + max_running + speculation.rows; }
};

/// For the scheduler that plans its steps.
SchedulerOptions scheduler_options(const Capacity& capacity, bool prefix_cache = true);

/// Fails, with the field and its limit, for a request that no executor of this capacity can run.
void check_request(const Request& request, const Capacity& capacity);

/// Runs plans, in the order given.
class Executor {
public:
    virtual ~Executor() = default;

    virtual Capacity capacity() const = 0;

    /// May return while the step still runs. The plan must last until it has finished.
    virtual void start(const StepPlan& plan) = 0;

    /// For the last step to start, if its plan awaits them. It samples nothing until then.
    virtual void give_masks(const LateMasks& masks) = 0;

    /// Waits for the oldest step.
    virtual StepOutput finish() = 0;

    StepOutput run(const StepPlan& plan) {
        start(plan);
        return finish();
    }

    /// No plan follows for now, so a step that is shared with other executors need not wait.
    virtual void rest() {}

    // The rest are safe from any thread.

    /// Why no step can succeed any more, such as a lost rank.
    virtual std::optional<std::string> failure() const { return std::nullopt; }

    /// How many shapes run default kernels for want of tuning.
    virtual int untuned_shapes() const { return 0; }

    /// `StepOutput::expert_load`, added up.
    virtual std::vector<std::int64_t> expert_load() const { return {}; }
};

}  // namespace halfbyte
