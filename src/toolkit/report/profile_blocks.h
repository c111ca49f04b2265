#pragma once

#include "base/json.h"
#include "toolkit/report/document.h"

namespace halfbyte::report {

/// Shows a result of `profile`.
void add_profile(const Json& profile, Section& section);

}  // namespace halfbyte::report
