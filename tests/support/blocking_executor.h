#pragma once

#include "base/error.h"
#include "engine/executor.h"

namespace halfbyte {

/// Runs one step at a time, when its outcome is asked for.
class BlockingExecutor : public Executor {
public:
    void start(const Plan& plan) final { plan_ = &plan; }
    void give_masks(const LateMasks& /*masks*/) final { ensure(false, "no step is planned ahead"); }
    Outcome finish() final { return run_step(*plan_); }

private:
    virtual Outcome run_step(const Plan& plan) = 0;

    const Plan* plan_ = nullptr;
};

}  // namespace halfbyte
