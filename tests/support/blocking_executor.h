#pragma once

#include "base/error.h"
#include "engine/executor.h"

namespace halfbyte {

/// Runs one step at a time, when its output is asked for.
class BlockingExecutor : public Executor {
public:
    void start(const StepPlan& plan) final { plan_ = &plan; }
    void give_masks(const LateMasks& /*masks*/) final { ensure(false, "no step is planned ahead"); }
    StepOutput finish() final { return run_step(*plan_); }

private:
    virtual StepOutput run_step(const StepPlan& plan) = 0;

    const StepPlan* plan_ = nullptr;
};

}  // namespace halfbyte
