#pragma once

#include <cstdint>

namespace halfbyte {

/// Predicts how long a new request would wait, from the pace of the last steps. It predicts no wait
/// until it has seen one.
class WaitForecast {
public:
    struct Step {
        double seconds = 0;
        int read = 0;          // rows of prompts
        int finished = 0;      // requests
        bool crowded = false;  // a new request would have had to wait for another to end
    };

    void observe(const Step& step);

    double seconds_to_read(std::int64_t tokens) const;

    /// Until so many requests have ended, while others wait to take their places.
    double seconds_to_finish(int requests) const;

private:
    // Sums in which older steps count for less and less.
    double reading_seconds_ = 0;
    double read_rows_ = 0;
    double crowded_seconds_ = 0;
    double finished_ = 0;
};

}  // namespace halfbyte
