#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "toolkit/profile/profiler.h"

namespace halfbyte {

struct ProfileResult {
    std::string model;
    std::string device;
    bool emulated = false;
    int rounds = 0;
    std::vector<StepProfile> steps;
};

/// In the format halfbyte-profile. An emulated chip's times are null, as are a CPU's launches.
Json to_json(const ProfileResult& result);

}  // namespace halfbyte
