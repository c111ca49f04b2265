#pragma once

#include <string>

#include "toolkit/profile/profiler.h"

namespace halfbyte {

/// A table of the step's ops, each beside its roofline.
std::string format_profile(const StepProfile& profile);

/// The same for an emulated chip, whose times mean nothing: only what can be counted.
std::string format_counts(const StepProfile& profile);

/// Which ops make one step slower than another that differs only in its depth.
std::string format_growth(const StepProfile& shallow, const StepProfile& deep);

}  // namespace halfbyte
