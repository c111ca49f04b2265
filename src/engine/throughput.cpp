#include "engine/throughput.h"

namespace halfbyte {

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
