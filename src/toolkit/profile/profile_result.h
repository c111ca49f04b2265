#pragma once

// What `profile` found, for a file and for a terminal.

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

/// A table of the step's ops, each beside its roofline.
std::string format_profile(const StepProfile& profile);

/// The same for an emulated chip, whose times mean nothing: only what can be counted.
std::string format_counts(const StepProfile& profile);

/// Which ops make one step slower than another that differs only in its depth.
std::string format_growth(const StepProfile& shallow, const StepProfile& deep);

}  // namespace halfbyte
