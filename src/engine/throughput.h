#pragma once

#include <chrono>
#include <deque>

#include "scheduler/step_plan.h"

namespace halfbyte {

/// Tokens a second, over the steps that ended in the last few seconds.
class Throughput {
public:
    using Clock = std::chrono::steady_clock;

    static constexpr std::chrono::seconds kWindow{5};

    struct Step {
        Clock::time_point start;
        Clock::time_point end;
        int read = 0;  // rows that sampled nothing
        int generated = 0;
    };

    struct Rates {
        double read = 0;
        double generated = 0;
    };

    /// Of a step that has just ended.
    static Step measure(const StepPlan& plan, const StepOutput& output, Clock::time_point start);

    void add(const Step& step);
    Rates rates(Clock::time_point now) const;

private:
    std::deque<Step> steps_;
};

}  // namespace halfbyte
