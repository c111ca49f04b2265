#pragma once

#include <string>
#include <vector>

#include "toolkit/report/system.h"

namespace halfbyte::report {

/// Each list is empty, has one value for all the systems, or has one for each.
struct PriceOptions {
    std::vector<std::string> hardware;
    std::vector<int> gpus;
    std::vector<double> usd_per_gpu_hour;
    std::vector<double> utilization;
    bool anyway = false;  // for all: price even a speed that is in doubt
};

/// A price that is given beats one in the file, which beats a built-in one. A system whose price or
/// count of GPUs is not known, or whose speed is in doubt, is an error if `all` is set, and is
/// otherwise left without.
void price_systems(std::vector<System>& systems, const PriceOptions& options, bool all);

}  // namespace halfbyte::report
