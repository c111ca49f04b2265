#pragma once

#include <functional>
#include <vector>

namespace halfbyte {

/// A rate, and the machine's limit for it, measured one right after the other.
struct Sample {
    double rate = 0;
    double limit = 0;
};

struct Summary {
    Sample median;
    double share = 0;  // the median of rate / limit
    double least_share = 0;
    double most_share = 0;
    int kept = 0;
    int dropped = 0;
};

/// Takes `rounds` samples after one to warm up. It drops and repeats those during which a
/// hypervisor took the CPU away, and fails if that keeps happening.
Summary measure_rounds(int rounds, const std::function<Sample()>& measure);

}  // namespace halfbyte
