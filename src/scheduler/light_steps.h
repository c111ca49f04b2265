#pragma once

#include <map>

#include "scheduler/tenant.h"

namespace halfbyte {

/// Shares the device's time. A request gets a token a step, so tenants who fill the steps would set
/// everyone's pace. After each full step, those who have few rows get steps of their own, for a
/// small part of its time, if such steps are that much quicker.
class LightSteps {
public:
    /// If there is time for a light step, takes the `rows` of all but the light tenants.
    bool thin_out(std::map<RequestId, Running>& running);

    void observe(bool light, double seconds);

private:
    double spare_seconds_ = 0;
    double learned_seconds_ = 0;  // of a light step
    double light_seconds_ = 0;    // that the next is expected to take
};

}  // namespace halfbyte
