#pragma once

#include <map>

#include "scheduler/tenant.h"

namespace halfbyte {

/// Shares the device's time among tenants. A request gets one token a step, so a tenant that fills
/// every step would slow all others to its pace. After each full step, the tenants with few rows
/// therefore get small steps of their own, for a fraction of the full step's time.
class TimeShares {
public:
    /// If there is time for a small step, zeroes the `rows` of all but the small tenants.
    bool make_small_step(std::map<RequestId, Running>& running);

    void observe(bool small, double seconds);

private:
    double spare_seconds_ = 0;
    double learned_seconds_ = 0;   // of a small step
    double expected_seconds_ = 0;  // of the next
};

}  // namespace halfbyte
