#include "engine/throughput.h"

namespace halfbyte {

Throughput::Step Throughput::measure(const StepPlan& plan, const StepOutput& output,
                                     Clock::time_point start) {
    Step step{.start = start, .end = Clock::now()};
    for (const PlanEntry& entry : plan.entries) {
        step.read += entry.end() - entry.start - (entry.samples ? 1 + entry.drafts : 0);
    }
    for (const OutputEntry& entry : output.entries) {
        step.generated += static_cast<int>(entry.sampled.size());
    }
    return step;
}

void Throughput::add(const Step& step) {
    steps_.push_back(step);
    while (step.end - steps_.front().end > kWindow) {
        steps_.pop_front();
    }
}

Throughput::Rates Throughput::rates(Clock::time_point now) const {
    double read = 0;
    double generated = 0;
    double seconds = 0;
    for (const Step& step : steps_) {
        if (now - step.end <= kWindow) {
            read += step.read;
            generated += step.generated;
            seconds += std::chrono::duration<double>(step.end - step.start).count();
        }
    }
    return seconds > 0 ? Rates{read / seconds, generated / seconds} : Rates{};
}

}  // namespace halfbyte
