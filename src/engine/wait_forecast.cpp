#include "engine/wait_forecast.h"

#include <algorithm>
#include <cmath>

namespace halfbyte {
namespace {

// What the past still counts for after one more step of reading, or one more finished request.
constexpr double kFading = 0.95;

}  // namespace

void WaitForecast::observe(const Step& step) {
    if (step.read > 0) {
        reading_seconds_ = kFading * reading_seconds_ + step.seconds;
        read_rows_ = kFading * read_rows_ + step.read;
    }
    if (step.crowded) {
        const double fading = std::pow(kFading, step.finished);
        crowded_seconds_ = fading * crowded_seconds_ + step.seconds;
        finished_ = fading * finished_ + step.finished;
    }
}

double WaitForecast::seconds_to_read(std::int64_t tokens) const {
    return static_cast<double>(tokens) * reading_seconds_ / std::max(read_rows_, 1.0);
}

double WaitForecast::seconds_to_finish(int requests) const {
    return requests * crowded_seconds_ / std::max(finished_, 1.0);
}

}  // namespace halfbyte
